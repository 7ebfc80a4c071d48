"""`debugtrt report` and `run --open`."""

import json
import shutil
import sys

import pytest

from debugtrt.cli import main
from render.reading import blocks
from support import python


def refusal(capsys, *arguments):
    capsys.readouterr()
    assert main(list(map(str, arguments))) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_needs_no_torch_and_says_that_it_holds_source(recorded, tmp_path):
    script = (
        "import sys; from debugtrt.cli import main; "
        "assert main(sys.argv[1:]) == 0; assert 'torch' not in sys.modules"
    )
    file = tmp_path / "new" / "out.html"
    done = python("-c", script, "report", recorded("failed").path, "-o", file)
    assert done.returncode == 0, done.stderr
    assert "source code" in done.stderr and "--no-source" in done.stderr
    assert list(file.parent.iterdir()) == [file]


def test_no_source_leaves_out_code_tracebacks_and_folders(recorded, report_of):
    recording = recorded("markup")
    full = json.dumps(blocks(report_of(recording)))
    bare = json.dumps(blocks(report_of(recording, "--no-source")))
    for private in ("secret_recipe", "x.exp()", "render/compiles.py", "no sine"):
        assert private in full and private not in bare
    assert "compiles.py" in bare and "RuntimeError" in bare


def test_replaces_an_earlier_report_and_keeps_its_mode(recorded, report_of, tmp_path):
    file = shutil.copy(report_of(recorded("markup")), tmp_path / "out.html")
    file.chmod(0o600)
    assert main(["report", str(recorded("failed").path), "-o", str(file)]) == 0
    assert file.read_bytes() == report_of(recorded("failed")).read_bytes()
    assert file.stat().st_mode & 0o777 == 0o600


def test_replaces_nothing_else(recorded, tmp_path, capsys):
    file = tmp_path / "index.html"
    file.write_text("<!doctype html>\nmine")
    line = refusal(capsys, "report", recorded("failed").path, "-o", file)
    assert "is no debugtrt report" in line
    assert file.read_text() == "<!doctype html>\nmine"


def test_bad_paths_get_one_line(recorded, tmp_path, capsys):
    folder, out = recorded("failed").path, tmp_path / "out.html"
    assert "does not exist" in refusal(capsys, "report", tmp_path / "none", "-o", out)
    assert "no recorded compile" in refusal(capsys, "report", tmp_path, "-o", out)
    assert "is a folder" in refusal(capsys, "report", folder, "-o", tmp_path)
    assert not out.exists()
    out.touch()
    assert "Can't write" in refusal(capsys, "report", folder, "-o", out / "inner.html")


def test_a_missing_extra_is_named_before_anything_runs(
    recorded, tmp_path, capsys, monkeypatch
):
    recording = recorded("failed")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    script = tmp_path / "script.py"
    script.write_text("raise SystemExit('it ran')")
    assert "[report]" in refusal(capsys, "report", recording.path, "-o", tmp_path / "x")
    assert "[report]" in refusal(capsys, "run", "--open", "-o", tmp_path, script)
    assert "[report]" in recording._repr_html_()


@pytest.mark.skipif(sys.platform == "win32", reason="the browser here is `echo`")
def test_run_open_shows_the_report_and_spares_other_files(tmp_path):
    script, folder = tmp_path / "script.py", tmp_path / "recording"
    script.write_text(
        "import models, support\nsupport.by_export(*models.shared(), dryrun=True)"
    )
    folder.mkdir()
    (folder / "report.html").write_text("mine")
    done = python(
        "-m", "debugtrt", "run", "--open", "-o", folder, script, BROWSER="echo"
    )
    assert done.returncode == 0, done.stderr
    file = folder / "report-1.html"
    assert file.as_uri() in done.stdout
    assert blocks(file)["index"]["compiles"][0]["status"] == "compiled"
    assert (folder / "report.html").read_text() == "mine"
