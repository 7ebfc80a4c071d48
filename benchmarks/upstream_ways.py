"""Run upstream's tests/py/dynamo on several commits of Torch-TensorRT, and compare them.

The results are kept in build/series, by the hash of the commit's package and tests. So a
commit that has not changed is not run again, and a run that was stopped goes on where it was.
All commits use the copy of debugtrt's software GPU that the first run put there. Delete that
folder after a change to the software GPU or to the environment.
"""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build/series"
PACKAGE, TESTS = "py/torch_tensorrt", "tests/py/dynamo"
PACKAGING = ("setup.py", "dev_dep_versions.yml")
DOZEN = "dozen"  # the models of upstream_models.py
# All of upstream's folders but `distributed`, which needs NCCL and several GPUs.
FOLDERS = (
    *("backend", "lowering", "partitioning", "runtime", DOZEN, "models", "conversion"),
    *("hlo", "executorch", "automatic_plugin", "llm"),
)


def read_results(path):
    """The latest result of each test in a worker's file."""
    lines = path.read_text().splitlines() if path.exists() else ()
    return {result["test"]: result for result in map(json.loads, lines)}


def location_of(package):
    return Path(find_spec(package).origin).parent


class Way:
    """One commit's package and tests, copied out of the repository `clone`."""

    def __init__(self, clone, commit):
        def git(*arguments):
            return subprocess.check_output(["git", "-C", clone, *arguments])

        trees = git("rev-parse", f"{commit}:{PACKAGE}", f"{commit}:{TESTS}")
        self.root = BUILD / hashlib.sha256(trees).hexdigest()[:12]
        if (self.root / "pytest.ini").exists():
            return
        # Some tests read the repository's packaging files.
        packaging = git("ls-tree", "--name-only", commit, *PACKAGING).decode().split()
        archive = io.BytesIO(git("archive", commit, "py", TESTS, *packaging))
        with tarfile.open(fileobj=archive) as files:
            files.extractall(self.root, filter="data")
        # A build of the wheel writes this file.
        shutil.copy(location_of("torch_tensorrt") / "_version.py", self.root / PACKAGE)
        for folder in ("results", "tmp", f"{TESTS}/{DOZEN}"):
            (self.root / folder).mkdir(exist_ok=True)
        shutil.copy(HERE / "upstream_models.py", self.root / TESTS / DOZEN / "test_.py")
        (self.root / "pytest.ini").write_text("[pytest]\n")

    def results(self, folder):
        """By test. This runs those tests of `folder` that have no result yet."""
        path = self.root / "results" / f"{folder}.jsonl"
        while not path.with_suffix(".done").exists():
            before = len(read_results(path))
            status = self._run_worker(path, folder)
            if status in (0, 1, 5):  # pytest ended by itself
                path.with_suffix(".done").touch()
            elif len(read_results(path)) == before:
                sys.exit(f"pytest ran no test. See {path.with_suffix('.log')}.")
        return read_results(path)

    def _run_worker(self, path, folder):
        tools = BUILD / "tools"
        if not tools.exists():
            shutil.copytree(location_of("debugtrt"), tools / "debugtrt")
            for file in ("tests/models.py", "examples/resnet.py"):
                shutil.copy(HERE.parent / file, tools)
        paths = self.root / "py", tools, os.environ.get("PYTHONPATH", "")
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "PYTHONHASHSEED": "0",
            "DEBUGTRT_STAND_IN": "1",
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
            "TMPDIR": str(self.root / "tmp"),
            "XDG_CACHE_HOME": str(self.root / "tmp"),
        }
        command = sys.executable, HERE / "upstream_worker.py", path, f"{TESTS}/{folder}"
        with path.with_suffix(".log").open("a") as log:
            return subprocess.call(
                command, cwd=self.root, env=environment, stdout=log, stderr=log
            )
