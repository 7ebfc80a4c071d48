"""The commands that read a recording, on the sample."""

import json
import os
import pty
import subprocess
import sys

import pytest

import debugtrt
from debugtrt.cli import main


@pytest.fixture
def ask(sample, capsys):
    def run(command, *arguments, status=0):
        assert main([command, str(sample), *arguments]) == status
        output = capsys.readouterr()
        return (
            json.loads(output.out) if "--json" in arguments else output.out + output.err
        )

    return run


def test_json_is_what_python_gets(ask, sample):
    recording = debugtrt.load(sample)
    assert ask("stages", "--json") == recording.stages()
    assert ask("show", "input", "--json") == recording.show("input")
    assert ask("diff", "0", "8", "--json", "--compile", "0") == recording.diff(
        0, 8, compile=0
    )
    assert ask("why", "--json") == recording.why().to_dict()
    assert ask("partitions", "--json") == recording.partitions()


def test_stages_show_diff_and_partitions_as_text(ask):
    stages = ask("stages")
    assert "compile 0: compiled" in stages and "FAILED: TensorRT says" in stages
    assert "a finding" in stages and "\x1b" not in stages
    shown = ask("show", "_run_on_gpu_1", "--compile", "0")
    assert "%digamma: (4,)@float32 = aten.digamma.default(%mul)" in shown
    lines = ask("diff", "constant_fold", "--compile", "0").splitlines()
    assert lines[0].endswith("1 created, 2 erased, 1 edited")
    assert [line[0] for line in lines[1:]] == ["-", "-", "+", "~", " "]
    assert "aten.digamma.default: 1   no_converter, 1 split(s)" in ask("partitions")


@pytest.mark.parametrize(
    "question",
    [
        "sigmoid",
        "%sigmoid",
        "[SIGMOID]-[aten_ops.sigmoid.default]-[block/sigmoid]",
        "Error Code 4 ([SIGMOID]-[aten_ops.sigmoid.default]-[block/sigmoid]: bad)",
        "Oops\n\nWhile executing %sigmoid : [num_users=1] = call_function(args = (%x,))",
        "module=block;node=sigmoid;source=model.py:1",
    ],
)
def test_ways_to_name_a_node(ask, question):
    answer = ask("why", question, "--json")
    assert (answer["kind"], answer["name"], answer["compile"]) == ("node", "sigmoid", 1)


def test_a_module_or_a_line_lists_its_nodes(ask):
    in_module = ask("why", "scale", "--json")["nodes"]
    assert {node["name"] for node in in_module} == {"_frozen_param0", "mul"}
    source = ask("why", "sigmoid", "--json")["source"]
    assert {"sigmoid", "topk"} <= {
        n["name"] for n in ask("why", source, "--json")["nodes"]
    }


def test_an_ambiguous_name_lists_candidates_that_can_be_asked_for(ask):
    answer = ask("why", "mul", "--json")
    assert answer["kind"] == "ambiguous" and len(answer["nodes"]) == 2
    for candidate in answer["nodes"]:
        assert candidate["ask"] in ask("why", "mul")
        assert (
            ask("why", *candidate["ask"].split(), "--json")["module"]
            == candidate["module"]
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["why", "sigmod"],
            "No node named 'sigmod' in this recording. Did you mean 'sigmoid'?",
        ),
        (["why", "make_sample.py:999"], "No node comes from"),
        (["why", "some other error"], "names no recorded node"),
        (["show", "constant_fld"], "Did you mean 'constant_fold'?"),
        (["show", "remove_assert_nodes"], "Give the index"),
        (["diff", "99"], "There is no stage 99"),
        (["show", "0", "--compile", "7"], "There is no compile 7"),
    ],
)
def test_a_question_with_no_answer_says_what_to_try(ask, arguments, message):
    assert message in ask(*arguments, status=2)


def test_text_from_the_recording_cant_steer_the_terminal(ask, sample):
    file = max(sample.iterdir())
    file.write_text(file.read_text().replace('"block"', '"\\u001b[2Jblock"'))
    assert "\\x1b[2Jblock" in ask("why") and "\x1b" not in ask("why")


def test_colour_on_a_terminal_and_no_torch(sample):
    code = """if True:
        import sys
        sys.modules["torch"] = None
        from debugtrt.cli import main
        for command in (["diff", "0", "-1"], ["stages"], ["show", "0"], ["why"], ["partitions"]):
            assert main([command[0], sys.argv[1], *command[1:]]) == 0
    """
    ours, theirs = pty.openpty()
    env = {**os.environ, "NO_COLOR": ""}
    with subprocess.Popen(
        [sys.executable, "-c", code, sample], stdout=theirs, env=env
    ) as child:
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:  # until the other end closes
                output += terminal.read(4096)
    assert child.returncode == 0 and b"\x1b[32m+ %" in output
