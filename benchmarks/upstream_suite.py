"""Run Torch-TensorRT's own tests without a GPU.

    python benchmarks/upstream_suite.py PART CHECKOUT [pytest arguments, such as --last-failed]

Those tests pass on GPUs, so they are the evidence that debugtrt stands in for one faithfully.
They run against the checkout's own package, from a copy under build/. The comparisons and
tolerances stay upstream's. PART is one of:

    converters   `debugtrt.Network` takes each engine's place, and nothing is built.
    pipeline     The backend, lowering, partitioning, runtime and models tests, unchanged, on
                 the software GPU.

The exit status is 1 if a test fails for a cause that is not listed in upstream_causes.py.
"""

import argparse
import importlib
import importlib.util
import json
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from upstream_causes import CAUSES, OUT_OF_REACH

TESTS = "tests/py/dynamo"
FOLDERS = {
    "converters": ["conversion"],
    "pipeline": ["backend", "lowering", "partitioning", "runtime", "models"],
}
# These converter tests fail to build on TensorRT-RTX, but nothing is built for them.
SKIPPED_ON_RTX = (
    r"(skip(?:If|Unless)\(\s*)(torch_tensorrt\.)?ENABLED_FEATURES\.tensorrt_rtx"
)
# What each of pytest's processes runs first.
CONFTEST = """import gc

import debugtrt
import torch
import torch_tensorrt


def refuse(url, *args, **kwargs):
    raise OSError(f"needs a download: {url}")


torch.hub.download_url_to_file = refuse
gc.freeze()  # or every collection walks all that was imported
"""


def prepare(checkout, folder, part):
    """Copy the checkout's Python package and its tests into `folder`."""
    package, tests = folder / "torch_tensorrt", folder / "suite"
    for target in (package, tests):
        shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(checkout / "py/torch_tensorrt", package)
    # A build of the wheel writes this file.
    installed = Path(importlib.util.find_spec("torch_tensorrt").origin).parent
    shutil.copy(installed / "_version.py", package)
    shutil.copytree(checkout / TESTS, tests)
    if part == "converters":
        (tests / "conftest.py").unlink(missing_ok=True)
        for path in (tests / "conversion").rglob("*.py"):
            text = re.sub(SKIPPED_ON_RTX, r"\1False", path.read_text(encoding="utf-8"))
            path.write_text(text, encoding="utf-8")
    (folder / "pytest.ini").write_text("[pytest]\n")
    (folder / "conftest.py").write_text(CONFTEST)
    return [str(tests / name) for name in FOLDERS[part]]


def replace_engines():
    """Make upstream's harness convert without building, and run what it converted."""
    import debugtrt

    # isort: split
    from torch_tensorrt import _features
    from torch_tensorrt.dynamo import conversion, runtime

    # Let the converters that only classic TensorRT can build, such as nonzero's, run too.
    classic = _features.ENABLED_FEATURES._replace(tensorrt_rtx=False)
    _features.ENABLED_FEATURES = classic
    conversion.aten_ops_converters.ENABLED_FEATURES = classic
    networks = []

    class Unbuilt(conversion.TRTInterpreter):
        def run(self):
            self._construct_trt_network_def()
            networks.append(debugtrt.Network.read(self.ctx))
            return mock.Mock(
                engine=SimpleNamespace(serialize=bytes), input_names=[], output_names=[]
            )

    def load(**plan):
        network = networks.pop()

        def call(*inputs):
            outputs = network.run(*(value.cpu() for value in inputs))
            outputs = tuple(output.cuda() for output in outputs)
            return outputs[0] if len(outputs) == 1 else outputs

        return call

    with (
        mock.patch.object(conversion, "TRTInterpreter", Unbuilt),
        mock.patch.object(runtime, "TorchTensorRTModule", load),
    ):
        importlib.import_module("suite.conversion.harness")


class Outcomes:
    """A pytest plugin. It keeps each test's latest outcome in a file, across reruns."""

    def __init__(self, path):
        self.path = path
        self.by_test = json.loads(path.read_text()) if path.exists() else {}

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.note(report)

    def pytest_collectreport(self, report):
        self.by_test.pop(report.nodeid, None)
        if not report.passed:
            self.note(report)

    def note(self, report):
        if report.skipped:
            expected = hasattr(report, "wasxfail")
            detail = "expected to fail" if expected else report.longrepr[2]
        else:
            crash = getattr(report.longrepr, "reprcrash", None)
            detail = crash.message if crash else str(report.longrepr or "")
        self.by_test[report.nodeid] = (report.outcome, detail)
        self.path.write_text(json.dumps(self.by_test, indent=1))


def account(outcomes):
    """Print the number of tests for each cause. Returns the failures that have none."""
    groups, unexplained = defaultdict(int), []
    for test, (outcome, detail) in outcomes.items():
        if outcome == "failed":
            text = f"{test}: {detail}"
            known = [*OUT_OF_REACH, *CAUSES]
            causes = [c for p, c in known if re.search(p, text, re.DOTALL)]
            groups[f"failed: {causes[0] if causes else 'UNEXPLAINED'}"] += 1
            unexplained += [] if causes else [" ".join(text.split())[:300]]
        elif outcome == "skipped":
            groups[f"skipped by upstream: {detail.removeprefix('Skipped: ')}"] += 1
        else:
            groups["passed"] += 1
    for group, count in sorted(groups.items(), key=lambda item: -item[1]):
        print(f"{count:5} {' '.join(group.split())[:200]}")
    failed = sum(n for group, n in groups.items() if group.startswith("failed"))
    failed -= sum(groups[f"failed: {cause}"] for cause in dict(OUT_OF_REACH).values())
    share = groups["passed"] / max(groups["passed"] + failed, 1)
    print(f"{share:.1%} pass, of those that need no download, package or C++ runtime.")
    return unexplained


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=FOLDERS)
    parser.add_argument("checkout", type=Path, help="a clone of pytorch/TensorRT")
    options, for_pytest = parser.parse_known_args()
    if not (options.checkout / TESTS).is_dir():
        parser.error(f"{options.checkout} has no {TESTS}. Name a Torch-TensorRT clone.")
    checkout, build = (
        options.checkout.resolve(),
        Path(__file__).resolve().parents[1] / "build",
    )
    folder = build / "upstream-suite" / f"{checkout.name}-{options.part}"
    if not for_pytest:
        shutil.rmtree(folder, ignore_errors=True)
    tests = prepare(checkout, folder, options.part)
    sys.path.insert(0, str(folder))
    os.chdir(folder)  # some tests write files where they run
    (folder / "tmp").mkdir(exist_ok=True)
    os.environ.update(
        DEBUGTRT_STAND_IN="1",
        PYTHONPATH=os.pathsep.join(
            filter(None, [str(folder), os.environ.get("PYTHONPATH")])
        ),
        TMPDIR=str(folder / "tmp"),
        XDG_CACHE_HOME=str(folder / "tmp"),
        HF_HUB_OFFLINE="1",
    )
    tempfile.tempdir = None  # so that it follows TMPDIR
    if options.part == "converters":
        replace_engines()
    outcomes = Outcomes(folder / "outcomes.json")
    quiet = [
        "-q",
        "--tb=no",
        "-rN",
        "--disable-warnings",
        "--continue-on-collection-errors",
    ]
    status = pytest.main([*tests, *quiet, *for_pytest], plugins=[outcomes])
    unexplained = account(outcomes.by_test)
    print(*unexplained, sep="\n")
    return 1 if unexplained or status not in (0, pytest.ExitCode.TESTS_FAILED) else 0


if __name__ == "__main__":
    sys.exit(main())
