"""Which compiles `report` takes, and their profile."""

import json

import pytest

import debugtrt
import models
from debugtrt.cli import main
from programs import by_dynamo
from render.reading import blocks
from support import by_export

BROKEN = """
def block(x):
    x = x.{0}()
    torch._dynamo.graph_break()
    return x.{0}()
"""


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """Compiles 0 and 1 take an erf, and 2 and 3, of a later run, a cosh."""
    folder = tmp_path_factory.mktemp("two_runs")
    for op in ("erf", "cosh"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DEBUGTRT_RUN", op)
            by_dynamo(folder / op, BROKEN.format(op))
        for file in (folder / op).glob("*json*"):
            file.rename(folder / file.name)
    return debugtrt.load(folder)


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ((), [2, 3]),
        (("--run", "0"), [0, 1]),
        (("--run", "all"), [0, 1, 2, 3]),
        (("--compile", "1", "--no-source"), [1]),
    ],
)
def test_the_page_holds_the_chosen_compiles_and_no_other(
    two_runs, report_of, capsys, options, numbers
):
    found = blocks(report_of(two_runs, *options))
    assert [n for n in range(4) if f"compile-{n}" in found] == numbers
    assert ("erf" in json.dumps(found)) == (numbers[0] < 2)
    assert ("1 older run(s), which are left out" in capsys.readouterr().err) == (
        not options
    )


def test_dynamos_records_follow_the_choice(two_runs):
    assert len(two_runs.run(0).logs) == 1
    (log,) = two_runs.only_compile(2).logs
    (trace,) = log.traces
    assert trace.breaks and trace.compiles == [two_runs.compiles[2].file.name]


def test_a_wrong_choice_says_what_there_is(two_runs, tmp_path, capsys):
    command = ["report", str(two_runs.path), "-o", str(tmp_path / "out.html")]
    for options, said in [
        (["--run", "2"], "1 has compile 2"),
        (["--compile", "4"], "this recording has 4"),
        (["--profile", str(tmp_path / "none.json")], "Can't read"),
    ]:
        assert main([*command, *options]) == 2 and said in capsys.readouterr().err
    for options in (["--run", "last"], ["--run", "0", "--compile", "0"]):
        with pytest.raises(SystemExit):
            main([*command, *options])
    assert not list(tmp_path.iterdir())


@pytest.mark.nogpu
def test_a_profile_reaches_the_page_and_its_path_does_not(tmp_path, report_of):
    by_export(*models.shared(), graph_hooks=[debugtrt.Recorder(tmp_path)])
    recording, file = debugtrt.load(tmp_path), tmp_path / "marked.json"
    (engine,) = recording.kernels()["engines"]
    rows = [{"name": k["name"], "timeMs": 0.123456} for k in engine["kernels"]]
    file.write_text(json.dumps([{"count": 1}, *rows]))
    page = json.dumps(
        blocks(report_of(recording, "--profile", str(file), "--no-source"))
    )
    assert "0.123 ms" in page and "marked" not in page and "x.sin()" not in page


@pytest.mark.browser
def test_a_page_of_one_compile_opens_on_it(two_runs, page, visit):
    visit(two_runs, "stage=0", "--compile", "3")
    page.locator('.box[data-node^="cosh"]').wait_for()
