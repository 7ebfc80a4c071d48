"""Every command gives a run the same verdict, and it is the right one."""

import json
import random
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import debugtrt
from debugtrt.cli import main
from debugtrt.launch.fix.answer import as_data
from debugtrt.launch.fix.evidence import CompileCall
from debugtrt.launch.fix.job import FixRun
from debugtrt.launch.fix.search import OptionSearch
from debugtrt.launch.fix.trial import result_of
from debugtrt.launch.trials import Trial
from programs import exported
from render.reading import blocks
from support import InBlock, by_export, extra_pass, python
from verifying import COSINE

REPLAY = Path(__file__).with_name("replay.py")
SAMPLES = Path(__file__).parents[1] / "samples"
WAVE = "def block(x):\n    return (x * 300).sin()\n"
# PyTorch can't run this on the example, so Verify has nothing to compare with.
OUT_OF_RANGE = "def block(x):\n    return x[(x[0] * 9).long()]\n"
OVERFLOWS = "def block(x):\n    return (x * 300) * (x * 300) / 9000\n"


@pytest.fixture(scope="module")
def compiles(tmp_path_factory):
    """By name: the file of a real compile, and the verdict of a run that has only that."""
    root = tmp_path_factory.mktemp("compiles")

    def record(name, source, *hooks):
        return exported(root / name, source, hooks=hooks).compile().file

    def breaks(gm, settings):
        raise ValueError("a broken pass")

    found = {
        "plain": (record("plain", WAVE), "passed"),
        "verified": (record("verified", WAVE, debugtrt.Verify()), "passed"),
        "preview": (record("preview", OVERFLOWS, debugtrt.CheckPrecision()), "passed"),
        "unchecked": (
            record("unchecked", OUT_OF_RANGE, debugtrt.Verify()),
            "unchecked",
        ),
    }
    with extra_pass(COSINE):
        found["stopped"] = record("stopped", WAVE, debugtrt.Verify()), "failed"
        found["collected"] = (
            record("collected", WAVE, debugtrt.Verify(collect=True)),
            "failed",
        )
    with extra_pass(breaks):
        found["broken"] = record("broken", WAVE), "failed"
    cut = root / "cut.jsonl"
    cut.write_text("".join(found["plain"][0].read_text().splitlines(True)[:4]))
    return {**found, "unfinished": (cut, "failed")}


def run(folder, *words):
    return main(["run", "-o", str(folder), *map(str, words)])


@pytest.mark.parametrize("seed", range(24))
def test_all_commands_agree(seed, compiles, tmp_path, capfd):
    draw, folder = random.Random(seed), tmp_path / "runs"
    weights = [1 if verdict == "failed" else 4 for _, verdict in compiles.values()]
    names = draw.choices(list(compiles), weights, k=draw.randint(1, 3))
    ending = draw.choices(["0", "3", "killed"], [8, 1, 1])[0]
    allow = ["--allow-unchecked"] * (draw.random() < 0.3)
    parts = [compiles[name][1] for name in names] + ["failed"] * (ending != "0")
    right = next(v for v in ("failed", "unchecked", "passed") if v in parts)
    is_let_through = right == "passed" or (right == "unchecked" and bool(allow))

    folder.mkdir()
    shutil.copy(draw.choice(list(compiles.values()))[0], folder)  # an older run
    files = [compiles[name][0] for name in names]
    status = run(folder, "--verify", *allow, REPLAY, ending, *files)
    last_line = capfd.readouterr().err.splitlines()[-1]
    assert last_line.startswith(f"debugtrt: {right.capitalize()}")
    assert (status == 0) == is_let_through

    def answer(command, *words):
        status = main([command, str(folder), *words, "--json"])
        return status, json.loads(capfd.readouterr().out)

    assert answer("why")[1]["verdict"] == right
    assert (answer("why")[1]["kind"] == "success") == (right == "passed")
    assert answer("summary")[1]["verdict"] == right
    assert answer("compare")[1]["verdicts"]["after"] == right
    status, gate = answer("check", *allow)
    assert (gate["verdict"], status == 0) == (right, is_let_through)
    # `fix` reads each trial from its recording too.
    trial = Trial(replace(debugtrt.load(folder).runs[-1], logs=[]))
    call = CompileCall(None, None, {}, frozenset())
    search = OptionSearch(call, frozenset(), lambda _, build: result_of(trial, build))
    search.run()
    failure = None if ending == "0" else "went wrong"
    assert as_data(FixRun([[search]], ending=failure))["verdict"] == right
    if find_spec("pygraphviz"):  # only the main environment has the extra [report]
        page, hide = tmp_path / "page.html", ["--no-source"] * (seed % 2)
        assert main(["report", str(folder), "-o", str(page), *hide]) == 0
        assert blocks(page)["index"]["run"]["verdict"] == right


@pytest.mark.parametrize(("name", "says_so"), [("plain", True), ("verified", False)])
def test_a_pass_says_first_if_the_numbers_were_not_checked(name, says_so, compiles):
    recording = debugtrt.load(compiles[name][0])
    for answer in (recording.why(), recording.summary(), recording.check()):
        assert ("numbers were not checked" in answer.text.splitlines()[0]) == says_so


def test_a_preview_is_shown_and_fails_nothing(compiles):
    recording = debugtrt.load(compiles["preview"][0])
    assert recording.check() and "Preview: in float16" in recording.why().text


def test_a_check_that_gives_up_is_no_pass(tmp_path, monkeypatch):
    def no_memory(*arguments):
        raise MemoryError

    monkeypatch.setattr("debugtrt.checks.verify.graph_run.execute", no_memory)
    hooks = debugtrt.Verify(), debugtrt.Recorder(tmp_path)
    by_export(InBlock(torch.sin), [torch.ones(2)], dryrun=True, graph_hooks=hooks)
    result = debugtrt.load(tmp_path).check()
    assert (
        result.verdict == "unchecked" and "MemoryError" in result.problems[0]["message"]
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["missing.py"], "missing.py does not exist"),
        (["--set", "min_blok_size=1", REPLAY, 0], "min_block_size"),
        (["--set", "no value", REPLAY, 0], "arguments were wrong"),
        ([REPLAY, "killed"], "killed by SIGKILL"),
    ],
)
def test_a_run_that_records_nothing_does_not_pass_for_the_one_before(
    words, said, compiles, tmp_path
):
    shutil.copy(compiles["plain"][0], tmp_path)
    assert python("-m", "debugtrt", "run", "-o", tmp_path, *words).returncode != 0
    recording = debugtrt.load(tmp_path)
    assert recording.check().verdict == "failed" and said in recording.why().headline
    assert recording.run(0).check().verdict == "passed"


@pytest.fixture(scope="module")
def two_runs(compiles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_runs")
    for name in ("verified", "collected"):
        run(folder, REPLAY, 0, compiles[name][0])
    return str(folder)


@pytest.mark.parametrize(
    "words",
    [
        "why",
        "why sin",
        "summary",
        "stages",
        "show 0",
        "diff 1",
        "partitions",
        "kernels",
        "check",
    ],
)
def test_each_query_takes_a_run(words, two_runs, capsys):
    name, *rest = words.split()
    said = []
    for number in "01":
        assert main([name, two_runs, *rest, "--run", number, "--json"]) in (0, 1)
        said.append(capsys.readouterr().out)
    assert '"compile": 1' not in said[0] and '"compile": 0' not in said[1]
    assert said[0] != said[1]
    assert main([name, two_runs, *rest, "--run", "2"]) == 2
    assert "There is no run 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "verdicts"),
    [
        ([], ["passed", "failed"]),
        (["--run", "1", "--run", "0"], ["failed", "passed"]),
        (["--run", "1"], ["failed", "failed"]),
    ],
)
def test_two_runs_of_one_folder_are_compared(words, verdicts, two_runs, capsys):
    assert main(["compare", two_runs, *words, "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["verdicts"].values()) == verdicts


def test_pytest_shows_the_whole_text_of_a_failed_check(tmp_path):
    folder = SAMPLES / "format_1"
    test = f"import debugtrt\ndef test():\n    assert debugtrt.load({str(folder)!r}).check()\n"
    (tmp_path / "test_gate.py").write_text(test)
    done = python("-m", "pytest", "-p", "no:cacheprovider", cwd=tmp_path)
    text = debugtrt.load(folder).check().text
    assert done.returncode == 1 and len(text) > 240 and text in done.stdout
