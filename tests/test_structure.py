"""The shape of the source tree: see docsrc/internals.rst."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "py/debugtrt"
# Tests and examples for upstream are data here, and no part of the package.
FILES = [f for f in sorted(PACKAGE.rglob("*.py")) if "upstream" not in f.parts[-4:-1]]

# Each imports only those before it.
ORDER = [
    *("_version", "core", "format", "query", "render", "patch", "graphs", "network"),
    *("nogpu", "record", "checks", "attach", "launch", "cli", "__main__", "__init__"),
]


def imports_of(file):
    """The parts of debugtrt that `file` imports, anywhere in it."""
    package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
        yield from (n.split(".")[1] for n in names if n.startswith("debugtrt."))


EDGES = {
    (file.relative_to(PACKAGE).parts[0].removesuffix(".py"), imported)
    for file in FILES
    for imported in imports_of(file)
}


def test_imports_run_one_way():
    upward = {(a, b) for a, b in EDGES if ORDER.index(b) > ORDER.index(a)}
    assert not upward


def test_tools_reach_core_only_through_the_hook_interface():
    users = {
        f.relative_to(PACKAGE).as_posix() for f in FILES if "core" in imports_of(f)
    }
    owners = ("core/", "format/", "patch/", "attach/", "__init__.py")
    tools = {user for user in users if not user.startswith(owners)}
    assert {tool.rpartition("/")[0] for tool in tools} == {"graphs/hook_api"}


@pytest.mark.parametrize("folder", ["format", "query", "render"])
def test_reading_a_recording_needs_no_torch(folder):
    files = (f.relative_to(PACKAGE.parent) for f in (PACKAGE / folder).rglob("*.py"))
    modules = [".".join(file.with_suffix("").parts) for file in files]
    code = f"import sys, {', '.join(modules)}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
