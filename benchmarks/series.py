"""Check the commit series against a git checkout of pytorch/TensorRT.

    python benchmarks/series.py CHECKOUT [--base REF] [--linters DIR] [CHECK ...]

size      the lines that each commit and each pull request add under py/, against the limits
lint      upstream's linters, found in DIR, say nothing new at any commit
prefixes  each commit passes its tests alone, and debugtrt attaches the rest on top of it
tests     upstream's own tests end the same way, and build the same networks, on stock, with
          the first commit and with the whole series. See upstream_ways.py.
branches  the edits fit NVIDIA's container branches, and pull request 4474

REF must be of the release that is installed, which lends its binaries.
The checkout is only read. The exit status is 1 if a check fails.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

from debugtrt.patch import checkout, fork
from debugtrt.patch.rewrite import PatchError, rewrite
from debugtrt.patch.series import PACKAGE_FOLDER
from debugtrt.patch.table import FEATURES, PULL_REQUESTS
from upstream_ways import FOLDERS, Way

TESTS = Path(__file__).parents[1] / "tests"
BRANCHES = [f"release/ngc/26.{month:02}" for month in range(2, 10)] + ["pull/4474/head"]
BASE = "d7f2062"  # upstream's main branch, just before release 2.14
# These tests fold uninitialised memory into a constant, which differs between any two runs.
UNREPEATABLE = re.compile(r"::test_(lowering_)?empty_(stride|like)")
FIRST_LIMIT, LIMIT, TOTAL_LIMIT = 425, 700, 3700


def run(*command, cwd=None, **environment):
    env = {**os.environ, **environment}
    command = list(map(str, command))
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)


def git(root, *arguments):
    done = run("git", "-C", root, *arguments)
    done.check_returncode()
    return done.stdout


def make_series(source, base, clone):
    """Returns the commits. Only the files that the checks need are checked out."""
    base = git(source, "rev-parse", f"{base}^{{commit}}").strip()
    git(".", "clone", "--quiet", "--shared", "--no-checkout", source, clone)
    git(clone, "sparse-checkout", "set", "py", "tests/py/dynamo", "examples/dynamo")
    git(clone, "checkout", "--quiet", "--detach", base)
    git(clone, "config", "user.name", "series check")
    git(clone, "config", "user.email", "series@example.com")
    checkout.patch(clone, "checked-series")
    return git(clone, "rev-list", "--reverse", f"{base}..checked-series").split()


def changed(clone, old, new, folder):
    return git(clone, "diff", "--name-only", old, new, "--", folder).split()


def size(clone, commits, arguments):
    for number, commit in enumerate(commits, 1):
        added = checkout.Checkout(clone).lines_added(commit)
        subject = git(clone, "log", "-1", "--format=%s", commit).strip()
        yield added <= (LIMIT if number > 1 else FIRST_LIMIT), f"{added:+5} {subject}"

    def lines(first, last):
        rows = git(
            clone, "diff", "--numstat", f"{first}~", last, "--", "py"
        ).splitlines()
        return [sum(int(row.split()[column]) for row in rows) for column in (0, 1)]

    for name, features in PULL_REQUESTS.items():
        own = [commits[FEATURES.index(feature)] for feature in features]
        yield (
            True,
            "+{} -{} in the pull request {}".format(*lines(own[0], own[-1]), name),
        )
    added, removed = lines(commits[0], commits[-1])
    yield added <= TOTAL_LIMIT, f"+{added} -{removed} in all"


def lint(clone, commits, arguments):
    def complaints(files):
        files = [file for file in files if (clone / file).exists()]
        package = [file for file in files if file.startswith("py/")]
        found = Counter()
        for tool, *options in (
            ("black", "--check", *files),
            ("isort", "--check", *files),
            ("ruff", "check", "--output-format=concise", *package),
            ("mypy", "--scripts-are-modules", "--no-error-summary", *package),
        ):
            done = run(arguments.linters / tool, *options, cwd=clone)
            lines = (done.stdout + done.stderr).splitlines() if done.returncode else []
            lines = [re.sub(r":\d+", "", line) for line in lines if ".py" in line]
            found.update(f"{tool}: {line}" for line in lines)
        return found

    def touched(old, new):
        return [file for file in changed(clone, old, new, ".") if file.endswith(".py")]

    base = f"{commits[0]}~"
    git(clone, "checkout", "--quiet", base)
    before = complaints(touched(base, commits[-1]))
    for number, commit in enumerate(commits, 1):
        git(clone, "checkout", "--quiet", commit)
        new = complaints(touched(base, commit)) - before
        yield not new, "\n".join([f"commit {number}: {len(new)} new", *new])


def prefixes(clone, commits, arguments):
    site = clone.parent / "site"
    installed = Path(find_spec("torch_tensorrt").origin).parent
    shutil.copytree(installed, site / "torch_tensorrt")
    git(clone, "checkout", "--quiet", f"{commits[0]}~")
    shutil.copytree(clone / PACKAGE_FOLDER, site / "torch_tensorrt", dirs_exist_ok=True)
    # debugtrt lends its no-GPU mode, and attaches nothing.
    (site / "detached.py").write_text("import debugtrt\ndebugtrt.detach()\n")
    ours = (TESTS.parent / name for name in ("py", "tests", "examples"))
    paths = os.pathsep.join(map(str, (site, *ours)))
    env = {"PYTHONPATH": paths, "DEBUGTRT_STAND_IN": "1"}

    def observe():
        done = run(sys.executable, TESTS / "patch/observe.py", **env)
        return (
            done.stderr if done.returncode else json.loads(done.stdout.splitlines()[-1])
        )

    on_stock = observe()["seen"]
    for number, commit in enumerate(commits, 1):
        git(clone, "checkout", "--quiet", commit)
        for file in changed(clone, f"{commit}~", commit, PACKAGE_FOLDER):
            (site / file[3:]).parent.mkdir(exist_ok=True)
            (site / file[3:]).unlink(missing_ok=True)
            if (clone / file).exists():
                shutil.copy(clone / file, site / file[3:])
        if arguments.only and number not in arguments.only:
            continue
        # Its own tests, and at the last commit everybody's.
        since = commits[0] if commit == commits[-1] else commit
        tests = changed(clone, f"{since}~", commit, "tests")
        pytest = (
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "detached",
            "--noconftest",
            "--show-capture=no",
        )
        tests = [test for test in tests if "/test_" in test]
        done = run(*pytest, "-o", "addopts=", *tests, cwd=clone, **env)
        told = done.stdout[-4000:] if done.returncode else done.stdout.splitlines()[-1]
        yield not done.returncode, f"commit {number} alone: {told}"
        found = observe()
        same = isinstance(found, dict) and found["seen"] == on_stock
        told = "the same events as on stock" if same else str(found)[-3000:]
        yield same, f"commit {number} with the rest attached: {told}"


def tests(clone, commits, arguments):
    refs = {"stock": f"{commits[0]}~", "commit 1": commits[0], "series": commits[-1]}
    ways = {name: Way(clone, ref) for name, ref in refs.items()}
    for folder in arguments.folders:
        stock = ways["stock"].results(folder)
        for name, way in ways.items():
            results = way.results(folder)
            shared = [results[test] for test in stock if test in results]
            outcomes = Counter(result["outcome"] for result in shared)
            counts = ", ".join(
                f"{n} {outcome}" for outcome, n in sorted(outcomes.items())
            )
            networks = sum(len(result["networks"]) for result in shared)
            new = len(results) - len(shared)
            line = f"{folder}, {name}: {counts}; {networks} networks; {new} new tests"
            problems = list(differences(stock, results))
            yield not problems, "\n      ".join([line, *problems])


def differences(stock, results):
    for test in {**stock, **results}:
        before, after = stock.get(test), results.get(test)
        if after is None:
            yield f"{test} is gone"
        elif after["outcome"] != (before["outcome"] if before else "passed"):
            was = before["outcome"] if before else "new"
            yield f"{test}: {was}, and now {after['outcome']}. {after['detail']}"
        elif before and before["networks"] != after["networks"]:
            if UNREPEATABLE.search(test) and len(before["networks"]) == len(
                after["networks"]
            ):
                continue
            yield f"{test} builds other networks"


def branches(clone, commits, arguments):
    for name in BRANCHES:
        refs = git(
            arguments.checkout, "for-each-ref", "--format=%(objectname) %(refname)"
        )
        found = re.search(rf"(\w+) \S*/{re.escape(name)}$", refs, re.M)
        if found is None:
            yield False, f"{name}: fetch it into the checkout first"
            continue
        git(clone, "checkout", "--quiet", found[1])
        package = checkout.Checkout(clone)
        try:
            for path, text in fork.fork_files(package).items():
                compile(text or "", path, "exec")
        except PatchError as error:
            yield False, f"{name}: {error}"
            continue
        left_out = dict.fromkeys(str(fit.edit) for fit in rewrite(package).left_out())
        yield True, "\n      left out: ".join([f"{name} fits", *left_out])


CHECKS = {check.__name__: check for check in (size, lint, branches, prefixes, tests)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="default: all")
    parser.add_argument("--base", default=BASE, metavar="REF")
    parser.add_argument(
        "--linters", type=lambda text: Path(text).absolute(), metavar="DIR"
    )
    parser.add_argument("--only", type=int, nargs="+", help="the prefixes to check")
    parser.add_argument("--folders", nargs="+", default=FOLDERS, help="of the tests")
    arguments = parser.parse_intermixed_args()
    names = arguments.checks or list(CHECKS)
    if not set(names) <= set(CHECKS) or ("lint" in names and not arguments.linters):
        parser.error(f"choose from {', '.join(CHECKS)}; lint needs --linters")
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "clone")
        commits = make_series(arguments.checkout, arguments.base, clone)
        for name in names:
            for passed, text in CHECKS[name](clone, commits, arguments):
                print("ok  " if passed else "FAIL", name, text, flush=True)
                failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
