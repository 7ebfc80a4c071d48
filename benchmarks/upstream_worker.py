"""Run one folder of tests on the software GPU, with no patch attached, for upstream_ways.py.

    python upstream_worker.py RESULTS FOLDER

Each test's outcome, and a digest of each network that it built, is appended to the file
RESULTS. A test that is in that file already is not run again.
"""

import dataclasses
import gc
import hashlib
import json
import random
import sys
import time
import zlib
from pathlib import Path

import debugtrt

debugtrt.detach()  # before Torch-TensorRT is imported, so that it is never patched

import numpy as np  # noqa: E402
import pytest  # noqa: E402
import torch  # noqa: E402
import torch_tensorrt  # noqa: E402, F401

from upstream_ways import read_results  # noqa: E402


def digest(network):
    """A hash of the layers, their options, weights and wiring. Names and metadata are left out."""
    numbers, total = {}, hashlib.sha256()

    def tensor(found):
        if found is not None:
            return numbers.setdefault(found, len(numbers)), found.type, found.shape

    def option(value):
        if not isinstance(value, torch.Tensor):
            return value
        data = value.flatten().contiguous().view(torch.uint8).numpy()
        return value.dtype, value.shape, zlib.crc32(data)

    total.update(repr([*map(tensor, network.inputs)]).encode())
    for layer in network.layers:
        options = {name: option(value) for name, value in layer.options.items()}
        ends = [*map(tensor, layer.inputs)], [*map(tensor, layer.outputs)]
        total.update(repr((layer.type, layer.construct, ends, options)).encode())
    total.update(repr([*map(tensor, network.outputs)]).encode())
    return total.hexdigest()[:12]


def seed(name):
    for function in (random.seed, np.random.seed, torch.manual_seed):
        function(zlib.crc32(name.encode()))


@dataclasses.dataclass
class Result:
    test: str
    outcome: str = "crashed"  # stays if the process dies during the test
    detail: str = ""
    networks: list[str] = dataclasses.field(default_factory=list)
    seconds: float = 0.0


class Results:
    """A pytest plugin."""

    def __init__(self, path):
        self.path = path
        self.current = Result("")

    def write(self, result):
        with self.path.open("a") as file:
            print(json.dumps(vars(result)), file=file)

    def note_network(self, network):
        with torch.utils._python_dispatch._disable_current_modes():
            self.current.networks.append(digest(network))
        return network

    def pytest_collectstart(self, collector):
        seed(collector.nodeid)  # some tests draw their inputs when they are imported

    def pytest_collectreport(self, report):
        if not report.passed:
            self.write(Result(report.nodeid, report.outcome, detail_of(report)))

    def pytest_collection_modifyitems(self, items):
        done = read_results(self.path)
        items[:] = [item for item in items if item.nodeid not in done]
        gc.freeze()  # upstream collects garbage twice after each test

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.current, start = Result(item.nodeid), time.process_time()
        self.write(self.current)
        self.current.outcome = "passed"
        seed(item.nodeid)
        result = yield
        self.current.seconds = round(time.process_time() - start, 2)
        self.write(self.current)
        return result

    def pytest_runtest_logreport(self, report):
        if not report.passed and self.current.outcome != "failed":
            self.current.outcome = report.outcome
            self.current.detail = detail_of(report)


def detail_of(report):
    crash = getattr(report.longrepr, "reprcrash", None)
    return (crash.message if crash else str(report.longrepr)[-400:])[:400]


def refuse(url, *args, **kwargs):
    raise OSError(f"needs a download: {url}")


def main(path, folder):
    results, read = Results(Path(path)), debugtrt.Network.read
    debugtrt.Network.read = lambda ctx: results.note_network(read(ctx))
    torch.hub.download_url_to_file = refuse
    options = ["-q", "--tb=line", "--disable-warnings", "-p", "no:cacheprovider"]
    options.append("--continue-on-collection-errors")
    return pytest.main([folder, *options], plugins=[results])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
