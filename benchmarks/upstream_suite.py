"""Run Torch-TensorRT's own converter tests with `debugtrt.Network` in each engine's place.

    python benchmarks/upstream_suite.py CHECKOUT [pytest arguments, such as --last-failed]

Those tests pass on GPUs, so they are the evidence that Network reads each layer as
TensorRT does. They run against the checkout's own converters, from a copy under build/ in
which "cuda" has become "cpu". The comparisons and tolerances stay upstream's. The exit
status is 1 if a test fails for a cause that is not listed in CAUSES.
"""

import argparse
import gc
import importlib
import importlib.util
import json
import os
import re
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

TESTS = "tests/py/dynamo/conversion"
ON_THE_CPU = {
    r"\.cuda\(\)": ".cpu()",
    r'"cuda"': '"cpu"',
    r"device\.to\(torch\.device\)": '"cpu"',
    # These fail to build on TensorRT-RTX, but nothing is built here.
    r"(skip(?:If|Unless)\(\s*)(torch_tensorrt\.)?ENABLED_FEATURES\.tensorrt_rtx": r"\1False",
    r"torch\.cuda\.is_available\(\)": "True",
    r"torch\.cuda\.get_device_properties\(.*\)\.major": "8",
}
# Each cause of failure that has been traced: a pattern for "test id: error", and the cause.
CAUSES = [
    ("no attribute 'num_io_tensors'", "the test loads an engine, which needs a GPU"),
    (
        r"test_bool_mask_test: .*engine build failed",
        "the test builds a non-zero layer, which TensorRT-RTX cannot",
    ),
    (
        "half to float conversion is not supported on CPU",
        "PyTorch has no CPU kernel for the test's reference",
    ),
    (
        r"embedding_bag_with_ITensor_offsets_1: .*not close",
        "the test's last offset is short of the end. PyTorch's CPU kernel stops summing "
        "there, and the converter by design does not",
    ),
]


def prepare(checkout, folder):
    """Copy the checkout's Python package and its converter tests into `folder`."""
    package, tests = folder / "torch_tensorrt", folder / "suite/conversion"
    for target in (package, tests.parent):
        shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(checkout / "py/torch_tensorrt", package)
    # A build of the wheel writes this file.
    installed = Path(importlib.util.find_spec("torch_tensorrt").origin).parent
    shutil.copy(installed / "_version.py", package)
    shutil.copytree(checkout / TESTS, tests)
    for name in ("__init__.py", "testing_utilities.py"):
        shutil.copy((checkout / TESTS).with_name(name), tests.parent)
    for path in tests.parent.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        for pattern, replacement in ON_THE_CPU.items():
            text = re.sub(pattern, replacement, text)
        path.write_text(text, encoding="utf-8")
    (folder / "pytest.ini").write_text("[pytest]\n")
    return tests


def replace_engines():
    """Make upstream's harness convert without building, and run what it converted."""
    import debugtrt
    from debugtrt.nogpu.cpu_kernels import CPU_KERNELS
    from debugtrt.nogpu.device import Overlay

    # isort: split
    import torch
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
            outputs = network.run(*inputs)
            return outputs[0] if len(outputs) == 1 else outputs

        return call

    with (
        mock.patch.object(conversion, "TRTInterpreter", Unbuilt),
        mock.patch.object(runtime, "TorchTensorRTModule", load),
    ):
        harness = importlib.import_module("suite.conversion.harness")
    timer = SimpleNamespace(record=lambda: None, elapsed_time=lambda end: 0)
    cuda = Overlay(torch.cuda, synchronize=lambda: None, Event=lambda **_: timer)
    harness.torch = Overlay(torch, cuda=cuda)
    for op, kernel in CPU_KERNELS.items():  # for the tests' reference values
        if not op.has_kernel_for_dispatch_key("CPU"):
            torch.library.register_kernel(op, "cpu", kernel)
    gc.freeze()  # or every collection walks all that was imported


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
            detail = getattr(report, "wasxfail", None) or report.longrepr[2]
        else:
            crash = getattr(report.longrepr, "reprcrash", None)
            detail = crash.message if crash else str(report.longrepr or "")
        self.by_test[report.nodeid] = (report.outcome, detail)

    def pytest_sessionfinish(self):
        self.path.write_text(json.dumps(self.by_test, indent=1))


def account(outcomes):
    """Print the number of tests for each cause. Returns the failures that have none."""
    groups, unexplained = defaultdict(int), []
    for test, (outcome, detail) in outcomes.items():
        if outcome == "failed":
            text = f"{test}: {detail}"
            causes = [c for p, c in CAUSES if re.search(p, text, re.DOTALL)]
            groups[f"failed: {causes[0] if causes else 'UNEXPLAINED'}"] += 1
            unexplained += [] if causes else [" ".join(text.split())[:300]]
        elif outcome == "skipped":
            groups[f"skipped by upstream: {detail.removeprefix('Skipped: ')}"] += 1
        else:
            groups["passed"] += 1
    for group, count in sorted(groups.items(), key=lambda item: -item[1]):
        print(f"{count:5} {' '.join(group.split())[:200]}")
    return unexplained


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="a clone of pytorch/TensorRT")
    options, for_pytest = parser.parse_known_args()
    if not (options.checkout / TESTS).is_dir():
        parser.error(f"{options.checkout} has no {TESTS}. Name a Torch-TensorRT clone.")
    checkout = options.checkout.resolve()
    folder = (
        Path(__file__).resolve().parents[1] / "build/upstream-suite" / checkout.name
    )
    if not for_pytest:
        shutil.rmtree(folder, ignore_errors=True)
    tests = prepare(checkout, folder)
    sys.path.insert(0, str(folder))
    os.environ.update(DEBUGTRT_NO_GPU="1", DEBUGTRT_STAND_IN="network")
    replace_engines()
    outcomes = Outcomes(folder / "outcomes.json")
    quiet = [
        "-q",
        "--tb=no",
        "-rN",
        "--disable-warnings",
        "--continue-on-collection-errors",
    ]
    status = pytest.main([str(tests), *quiet, *for_pytest], plugins=[outcomes])
    unexplained = account(outcomes.by_test)
    print(*unexplained, sep="\n")
    return 1 if unexplained or status not in (0, pytest.ExitCode.TESTS_FAILED) else 0


if __name__ == "__main__":
    sys.exit(main())
