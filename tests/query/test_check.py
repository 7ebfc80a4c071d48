import json
import shutil

import pytest
import torch

import debugtrt
import test_compiles
from debugtrt.cli import main
from programs import by_dynamo, exported
from support import DEVICE, extra_pass, python

WHOLE = "def block(x):\n    x = x.sin()\n    return x.cos().exp()\n"
SPLIT = WHOLE.replace("    return", "    x = x.lgamma()\n    return")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("whole"), WHOLE)


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("split"), SPLIT)


def kinds(result):
    return [problem["kind"] for problem in result.problems]


def test_a_pass_says_what_it_did_not_check_and_needs_no_torch(whole):
    code = (
        "import sys; sys.modules['torch'] = None; from debugtrt.cli import main; "
        f"sys.exit(main(['check', {str(whole.path)!r}, '--min-tensorrt', '100%']))"
    )
    done = python("-c", code)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Passed: 1 graph(s), 1 engine(s), 100%")
    assert "--verify" in done.stdout and "dry runs" in done.stdout


def test_the_limits_are_inclusive_and_say_where(split, capsys):
    assert split.check(min_tensorrt=75, max_engines=2)
    result = split.check(min_tensorrt=75.1, max_engines=1)

    assert not result and kinds(result) == ["min_tensorrt", "max_engines"]
    assert "model.py:3 in module block  aten.lgamma.default: no_converter" in repr(
        result
    )
    flags = ["--min-tensorrt", "75.1", "--max-engines", "1", "--json"]
    assert main(["check", str(split.path), *flags]) == 1
    assert json.loads(capsys.readouterr().out) == result.to_dict()


@pytest.mark.parametrize(
    "flags",
    [
        ["--min-tensorrt", "101"],
        ["--min-tensorrt", "nan"],
        ["--min-tensorrt", "0.95"],
        ["--max-engines", "-1"],
        ["--baseline", "nowhere"],
    ],
)
def test_a_bad_limit_is_neither_a_pass_nor_a_failure(flags, whole):
    assert main(["check", str(whole.path), *flags]) == 2


def test_only_what_is_new_fails_against_a_baseline(whole, split, tmp_path):
    assert kinds(split.check(baseline=whole)) == ["new_fallback", "new_engine"]
    assert whole.check(baseline=split.path)

    shifted = exported(
        tmp_path / "a", "# a remark\n" + SPLIT.replace("x", "y").replace("eyp", "exp")
    )
    assert shifted.check(baseline=split)
    twice = exported(
        tmp_path / "b", SPLIT.replace("lgamma()", "lgamma()\n    x = -x.lgamma()")
    )
    (problem,) = twice.check(baseline=split).problems
    assert [place.split()[0] for place in problem["where"]] == ["model.py:4"]


def test_a_new_graph_break_fails_even_if_it_ends_no_graph(stand_in, tmp_path):
    before = by_dynamo(tmp_path / "a", WHOLE)
    after = by_dynamo(tmp_path / "b", WHOLE.replace("(x):\n", "(x):\n    print(1)\n"))

    (problem,) = after.check(baseline=before).problems
    assert (problem["kind"], problem["where"]) == (
        "new_graph_break",
        ["model.py:2, in block"],
    )
    assert after.check(baseline=after) and before.check(baseline=after)


def test_a_failure_fails(sample):
    (problem,) = debugtrt.load(sample).check().problems
    assert problem["kind"] == "failure" and "topk" in problem["message"]
    assert "make_sample.py:" in problem["where"][0]


@pytest.mark.parametrize("collect", [False, True])
def test_a_fault_fails_once(collect, tmp_path):
    def cos_to_sin(gm, settings):
        for node in gm.graph.find_nodes(
            op="call_function", target=torch.ops.aten.cos.default
        ):
            node.target = torch.ops.aten.sin.default
        return gm

    with extra_pass(cos_to_sin):
        result = exported(
            tmp_path, WHOLE, hooks=[debugtrt.Verify(collect=collect)]
        ).check()
    assert kinds(result) == ["mismatch"] and "model.py:3" in result.text


@pytest.mark.parametrize("damage", ["", "not JSON\n", "cut"])
def test_what_was_lost_or_cut_short_does_not_pass(damage, whole, tmp_path):
    folder = shutil.copytree(whole.path, tmp_path / "copy")
    (folder / "metrics.jsonl").write_text("{}\n")
    assert debugtrt.load(folder).check()

    lines = whole.compile().file.read_text().splitlines(keepends=True)
    text = "".join(lines[:4]) if damage == "cut" else damage
    (folder / "compile-20260101-000000-000000-00000000.jsonl").write_text(text)
    assert kinds(debugtrt.load(folder).check()) == [
        "failure" if damage == "cut" else "unreadable"
    ]


def test_a_lost_file_counts_against_its_own_run_and_no_later_one(tmp_path, monkeypatch):
    def record(run):
        monkeypatch.setenv("DEBUGTRT_RUN", run)
        return exported(tmp_path, WHOLE)

    record("first")
    record("first").compiles[0].file.write_text("")
    torn = debugtrt.load(tmp_path)
    assert kinds(torn.check()) == ["unreadable"]
    assert "Nothing failed" not in torn.why().text and "incomplete" in torn.why().text
    assert not torn.check(allow_unchecked=True)

    later = record("second")
    assert later.check() and kinds(later.check(all_runs=True)) == ["unreadable"]
    # The second run now has no file left, and the first must not pass for it.
    later.compiles[-1].file.write_text("")
    assert len(debugtrt.load(tmp_path).check().problems[0]["where"]) == 2


def test_each_rank_is_held_against_one_rank_of_the_baseline(
    whole, split, tmp_path, monkeypatch
):
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        two_whole = exported(tmp_path / "whole", WHOLE)
        two_split = exported(tmp_path / "split", SPLIT)

    assert two_split.check(baseline=split) and split.check(baseline=two_split)
    assert "number of ranks" in two_split.check(baseline=split).text
    assert kinds(split.check(baseline=two_whole)) == ["new_fallback", "new_engine"]
    assert "2 engine(s) on rank 1" in two_split.check(baseline=whole).text
    graphs = whole.compare(two_whole)["graphs"]
    assert [bool(graph["before"]) for graph in graphs] == [True, False]


def test_an_older_run_is_mentioned_or_checked_too(sample, whole):
    shutil.copy(whole.compile().file, sample)
    recording = debugtrt.load(sample)

    assert recording.check() and "compile 1 went wrong" in recording.check().text
    assert kinds(recording.check(all_runs=True)) == ["failure"]


def test_the_manuals_pytest_example(tmp_path):
    test_compiles.test_the_model_is_one_engine_with_the_right_numbers(tmp_path)
    assert (
        "engine" in " ".join(debugtrt.load(tmp_path).check().not_checked)
        or DEVICE == "cuda"
    )


def test_another_call_of_a_helper_that_breaks_is_a_new_break(stand_in, tmp_path):
    source = "def log():\n    print(1)\n" + WHOLE.replace(
        "    return", "    log()\n    return"
    )
    before = by_dynamo(tmp_path / "a", source)
    after = by_dynamo(tmp_path / "b", source.replace("log()\n", "log()\n    log()\n"))

    assert kinds(after.check(baseline=before)) == ["new_graph_break"]
    assert "around a break" in after.check(min_tensorrt=100).not_checked[-1]

    file = after.logs[0].file
    file.write_bytes(file.read_bytes()[:-20])
    assert kinds(debugtrt.load(after.path).check()) == ["unreadable"]


def test_a_run_that_compiles_nothing_does_not_pass_for_the_one_before(whole, tmp_path):
    folder = shutil.copytree(whole.path, tmp_path / "copy")
    (tmp_path / "idle.py").write_text("")
    assert main(["run", "-o", str(folder), str(tmp_path / "idle.py")]) == 0
    assert kinds(debugtrt.load(folder).check()) == ["nothing_compiled"]
