import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def wheel_of():
    """The released wheel for a requirement, downloaded once into .wheels/."""

    def download(requirement):
        folder = ROOT / ".wheels" / re.sub(r"\W", "_", requirement)
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        command += ["--only-binary=:all:", "--python-version=3.11", "-d", folder]
        with FileLock(f"{folder}.lock"):
            if not any(folder.glob("*.whl")):
                subprocess.run([*command, requirement], check=True)
        return next(folder.glob("*.whl"))

    return download


TEST_PACKAGES = (
    "",
    "backend/",
    "conversion/",
    "lowering/",
    "partitioning/",
    "runtime/",
)
SETUP_PY = """\
dynamo_packages = [
    "torch_tensorrt.dynamo.debug",
    "torch_tensorrt.dynamo.lowering",
]
package_dir = {
    "torch_tensorrt.dynamo.debug": "py/torch_tensorrt/dynamo/debug",
}
"""


@pytest.fixture(scope="session")
def git():
    def run(root, *arguments):
        command = ["git", "-C", root, *arguments]
        return subprocess.run(
            command, check=True, capture_output=True, text=True
        ).stdout

    return run


@pytest.fixture(scope="session")
def make_checkout(wheel_of, git):
    """A repository laid out as upstream's, with the Python of the 2.13 wheel."""

    def make(root):
        with zipfile.ZipFile(wheel_of("torch-tensorrt-rtx==2.13.0")) as wheel:
            sources = [name for name in wheel.namelist() if name.endswith(".py")]
            wheel.extractall(root / "py", sources)
        files = {
            "setup.py": SETUP_PY,
            "docsrc/index.rst": ".. toctree::\n\n   user_guide/runtime\n",
            **{f"tests/py/dynamo/{folder}__init__.py": "" for folder in TEST_PACKAGES},
            ".github/pull_request_template.md": "- New feature\n\n- [ ] Tests pass\n",
        }
        for path, text in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        git(root, "init", "--quiet", "--initial-branch=main")
        git(root, "config", "user.name", "test")
        git(root, "config", "user.email", "test@example.com")
        git(root, "add", ".")
        git(root, "commit", "--quiet", "--message=base")
        return root

    return make
