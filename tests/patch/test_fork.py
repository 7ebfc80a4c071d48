"""`debugtrt patch`, on the released 2.13 wheel and on a checkout made from it."""

import base64
import csv
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from debugtrt.cli import main
from debugtrt.patch import checkout, wheel
from debugtrt.patch.fork_modules import FORK_FOLDER
from debugtrt.patch.series import TEST_FOLDER
from debugtrt.patch.table import FEATURES
from support import RELEASE, ROOT, python

pytestmark = [
    pytest.mark.packaging,
    pytest.mark.smoke,  # which is the part of CI that has 2.13
    pytest.mark.skipif(
        RELEASE != (2, 13), reason="installs 2.13 over this environment"
    ),
]


def run(*command, cwd=None, **environment):
    command = list(map(str, command))
    env = {**os.environ, **environment}
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def scratch_environment(folder):
    """A new environment that falls back on this one's packages. Gives its python and pip."""
    venv.create(folder)
    (packages,) = folder.glob("lib/*/site-packages")
    ours = [path for path in sys.path if path.endswith("site-packages")]
    (packages / "fallback.pth").write_text("\n".join(ours))
    own = folder / "bin/python"
    return own, (sys.executable, "-m", "pip", "--python", own), packages


@pytest.fixture(scope="module")
def stock(wheel_of):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the downloaded wheel is for Python 3.11")
    return wheel_of("torch-tensorrt-rtx==2.13.0")


@pytest.fixture(scope="module")
def forked(stock, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    assert main(["patch", str(stock), "-o", str(folder)]) == 0
    (written,) = folder.iterdir()
    return written


@pytest.fixture(scope="module")
def series(make_checkout, tmp_path_factory):
    root = make_checkout(tmp_path_factory.mktemp("checkout"))
    assert main(["patch", str(root)]) == 0
    return root


def test_the_wheel_is_valid_and_its_binaries_untouched(stock, forked):
    assert forked.name == stock.name.replace("2.13.0", "2.13.0+debugtrt")
    info = "torch_tensorrt_rtx-2.13.0+debugtrt.dist-info"
    with zipfile.ZipFile(stock) as old, zipfile.ZipFile(forked) as new:
        assert "\nVersion: 2.13.0+debugtrt\n" in new.read(f"{info}/METADATA").decode()
        rows = list(csv.reader(new.read(f"{info}/RECORD").decode().splitlines()))
        assert sorted(row[0] for row in rows) == sorted(new.namelist())
        for name, digest, size in rows[:-1]:
            data = new.read(name)
            expected = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode()
            assert (digest, int(size)) == (f"sha256={expected.rstrip('=')}", len(data))
        binaries = [member for member in old.infolist() if ".so" in member.filename]
        for member in binaries:
            assert new.read(member.filename) == old.read(member)
            assert new.getinfo(member.filename).external_attr == member.external_attr
    assert binaries


def test_the_installed_fork_acts_as_the_live_patch_does(forked, series, git, tmp_path):
    own, pip, packages = scratch_environment(tmp_path / "env")
    before = set(packages.iterdir())
    run(*pip, "install", "--no-deps", "--ignore-installed", forked)
    paths = os.pathsep.join(
        str(ROOT / folder) for folder in ("py", "tests", "examples")
    )
    env = {"PYTHONPATH": paths, "DEBUGTRT_STAND_IN": "1"}

    def observe(interpreter):
        output = run(interpreter, ROOT / "tests/patch/observe.py", **env)
        return json.loads(output.splitlines()[-1])

    by_fork, by_live = observe(own), observe(sys.executable)
    assert by_fork["home"].startswith("torch_tensorrt.")
    assert by_live["home"].startswith("debugtrt.")
    assert by_fork["seen"] == by_live["seen"] and "int16" in by_fork["seen"][-1]
    assert "has the patch built in" in run(own, "-m", "debugtrt", "doctor", **env)
    light = """if True:
        import sys, debugtrt
        debugtrt.load(sys.argv[1]).partitions()
        print("torch" in sys.modules)
    """
    assert run(own, "-c", light, ROOT / "tests/samples/format_1", **env) == "False\n"

    # debugtrt lends only its no-GPU mode.
    (tmp_path / "detached.py").write_text("import debugtrt; debugtrt.detach()")
    git(series, "worktree", "add", "--detach", tmp_path / "tip", "graph-hooks")
    tests = tmp_path / "tip" / TEST_FOLDER
    assert " passed" in run(
        own, "-m", "pytest", "-q", "-p", "detached", tests, cwd=tmp_path, **env
    )

    run(*pip, "uninstall", "--yes", "torch-tensorrt-rtx")
    assert set(packages.iterdir()) == before


def test_the_series_leaves_the_checkout_alone_and_reads_as_native(series, git):
    assert git(series, "status", "--porcelain", "--branch") == "## main\n"
    subjects = git(
        series, "log", "--reverse", "--format=%s", "main..graph-hooks"
    ).splitlines()
    assert len(subjects) == len(FEATURES)
    assert "graph_hooks" in subjects[0] and "debug=True" in subjects[-1]
    commits = git(series, "rev-list", "--reverse", "main..graph-hooks").split()
    added = list(map(checkout.Checkout(series).lines_added, commits))
    assert added[0] <= 425 and max(added) <= 700
    rewritten = git(
        series, "log", "--diff-filter=M", "--name-only", "main..graph-hooks"
    )
    assert f"{FORK_FOLDER}/" not in "".join(re.findall(r"(?m)^py/.*", rewritten))
    assert "debugtrt" not in git(series, "log", "--patch", "main..graph-hooks").lower()

    def tip(path):
        return git(series, "show", f"graph-hooks:{path}")

    assert "GRAPH_HOOKS = ()" in tip("py/torch_tensorrt/dynamo/_defaults.py")
    assert tip("setup.py").count("instrumentation") == 3
    assert "   user_guide/inspecting_a_compile\n" in tip("docsrc/index.rst")
    assert "Graph hooks" in tip("docsrc/user_guide/inspecting_a_compile.rst")
    assert "graph_hooks=" in tip("examples/dynamo/graph_hooks_example.py")
    everything = git(series, "log", "--patch", "main..graph-hooks")
    assert "_filter_traceback_frames" not in everything
    removed = git(
        series, "diff", "--diff-filter=D", "--name-only", "main", "graph-hooks"
    )
    assert removed == "py/torch_tensorrt/dynamo/_DryRunTracker.py\n"
    texts = [path.read_text() for path in series.glob(".git/graph-hooks-*.md")]
    assert len(texts) == 5
    for text in texts:
        assert "- [ ] Tests pass" in text and "- [x]" not in text and "No GPU" in text
    assert all(sum(subject in text for text in texts) == 1 for subject in subjects)


def test_the_first_commit_passes_its_own_tests_alone(series, git, tmp_path):
    """`make series` does this for every commit."""
    first = f"graph-hooks~{len(FEATURES) - 1}"
    git(series, "worktree", "add", "--detach", tmp_path / "at", first)
    (tmp_path / "at/py/detached.py").write_text("import debugtrt; debugtrt.detach()")
    paths = os.pathsep.join(map(str, (tmp_path / "at/py", ROOT / "py")))
    env = {"PYTHONPATH": paths, "DEBUGTRT_STAND_IN": "1"}
    command = (sys.executable, "-m", "pytest", "-q", "-p", "detached", TEST_FOLDER)
    assert " passed" in run(*command, cwd=tmp_path / "at", **env)


def test_without_its_extra_it_says_what_to_install(stock):
    code = (
        "import sys; sys.modules['isort'] = None; from debugtrt.cli import main; "
        f"sys.exit(main(['patch', {str(stock)!r}, '--diff']))"
    )
    done = python("-c", code)
    assert (
        done.returncode == 2
        and "needs isort" in done.stderr
        and "[fork]" in done.stderr
    )


def test_diff_prints_the_series_and_changes_nothing(series, git, tmp_path, capsys):
    git(tmp_path, "clone", "--quiet", series, "copy")
    copy = tmp_path / "copy"
    files = sorted(copy.rglob("*"))
    assert main(["patch", str(copy), "--diff"]) == 0
    assert sorted(copy.rglob("*")) == files

    (tmp_path / "fork.diff").write_text(capsys.readouterr().out)
    git(copy, "apply", "--index", tmp_path / "fork.diff")
    assert git(copy, "diff", "--cached", "origin/graph-hooks") == ""


def refusal(capsys, *arguments):
    assert main(["patch", *map(str, arguments)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_wheels_that_are_refused(stock, forked, tmp_path, capsys):
    out = tmp_path / "out"
    assert "patched already" in refusal(capsys, forked, "-o", out)
    assert "exists" in refusal(capsys, stock, "-o", forked.parent)
    assert "does not exist" in refusal(capsys, tmp_path / "missing.whl")
    (tmp_path / stock.name).write_bytes(stock.read_bytes()[:9999])
    assert "no Torch-TensorRT wheel" in refusal(
        capsys, tmp_path / stock.name, "-o", out
    )
    with zipfile.ZipFile(
        other := tmp_path / "six-1.0-py3-none-any.whl", "w"
    ) as archive:
        archive.writestr("six.py", "")
    assert "no Torch-TensorRT wheel" in refusal(capsys, other, "-o", out)
    assert not out.exists()


def test_checkouts_that_are_refused(series, make_checkout, git, tmp_path, capsys):
    assert "branch graph-hooks exists" in refusal(capsys, series)
    assert "not the top of a git checkout" in refusal(capsys, tmp_path)
    git(series, "worktree", "add", "--detach", tmp_path / "tip", "graph-hooks")
    assert "patched already" in refusal(capsys, tmp_path / "tip")

    root = make_checkout(tmp_path / "moved")
    compiler = root / "py/torch_tensorrt/dynamo/_compiler.py"
    compiler.write_text(compiler.read_text().replace("pre_export_lowering", "lower"))
    assert "uncommitted changes" in refusal(capsys, root)
    git(root, "commit", "--quiet", "--all", "--message=rename")
    assert "of the feature whole_compile, does not fit" in refusal(capsys, root)
    assert git(root, "branch", "--format=%(refname:short)") == "main\n"


def test_an_interruption_changes_nothing(
    stock, make_checkout, git, tmp_path, monkeypatch
):
    def interrupted(real, after):
        calls = []

        def wrapper(*args):
            calls.append(real(*args))
            if len(calls) == after:
                raise KeyboardInterrupt
            return calls[-1]

        return wrapper

    root = make_checkout(tmp_path / "checkout")
    monkeypatch.setattr(
        checkout, "_write_commit", interrupted(checkout._write_commit, 4)
    )
    monkeypatch.setattr(wheel, "_write", interrupted(wheel._write, 1))
    assert main(["patch", str(root)]) == 130
    assert main(["patch", str(stock), "-o", str(tmp_path / "out")]) == 130
    assert git(root, "status", "--porcelain", "--branch") == "## main\n"
    assert git(root, "branch", "--format=%(refname:short)") == "main\n"
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_debugtrt_itself_installs_and_runs_outside_its_checkout(
    source, git, stock, tmp_path
):
    project = tmp_path / "project"
    junk = shutil.ignore_patterns("*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "py", project / "py", ignore=junk)
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "-o", tmp_path, project)
        (target,) = tmp_path.glob("*.whl")
    else:
        git(project, "init", "--quiet")
        git(project, "add", ".")
        git(
            project,
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.com",
            "commit",
            "-qm.",
        )
        target = f"git+{project.as_uri()}"

    own, pip, packages = scratch_environment(tmp_path / "env")
    run(*pip, "install", target, PYTHONPATH="")
    assert not list(packages.glob("torch*"))
    assert list(packages.glob("debugtrt/patch/upstream/01_*/tests/lowering/*.py"))
    shutil.rmtree(project)
    script = ROOT / "examples/graph_hooks.py"
    assert "compiled compiled" in run(own, script, cwd=tmp_path, PYTHONPATH="")
    where = "import debugtrt; print(debugtrt.__file__)"
    assert str(packages) in run(own, "-c", where, PYTHONPATH="")
