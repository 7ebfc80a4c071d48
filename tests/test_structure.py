"""The shape of the source tree: see docsrc/internals.rst."""

import ast
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "py/debugtrt"
# Tests and examples for upstream are data here, and no part of the package.
FILES = [f for f in sorted(PACKAGE.rglob("*.py")) if "upstream" not in f.parts[-4:-1]]

# Each imports only those before it. A name that starts with "_" is a single module.
ORDER = [
    "core",
    *("_version", "_announce", "_collector", "_fork", "_import_hook"),
    *("format", "patch", "nogpu"),
    *("_attach", "_extensions", "_early_failures", "_dynamo_watch", "_hook_api"),
    *("graphs", "network", "record", "query", "_recorder"),
    *("viewer", "launch", "diagnose", "cli", "__main__", "__init__"),
]
# These wire the parts up, inside functions, once Torch-TensorRT is imported.
WIRING = {
    ("_attach", "_extensions"),
    ("_attach", "_early_failures"),
    ("_attach", "_dynamo_watch"),
    ("_attach", "network"),
    ("_dynamo_watch", "record"),
    ("_extensions", "graphs"),
}
TOOLS = ORDER[ORDER.index("graphs") : ORDER.index("__init__")]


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
    assert upward == WIRING


def test_tools_reach_core_only_through_the_hook_interface():
    assert not [tool for tool in TOOLS if (tool, "core") in EDGES]


@pytest.mark.parametrize("folder", ["format", "query", "viewer"])
def test_reading_a_recording_needs_no_torch(folder):
    files = (f.relative_to(PACKAGE.parent) for f in (PACKAGE / folder).rglob("*.py"))
    modules = [".".join(file.with_suffix("").parts) for file in files]
    code = f"import sys, {', '.join(modules)}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_no_class_name_is_used_twice():
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in FILES)
    names = Counter(
        node.name.lstrip("_")
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    )
    assert not [name for name, count in names.items() if count > 1]


def test_no_file_is_over_400_lines():
    files = [*FILES, *PACKAGE.rglob("*.js"), *PACKAGE.rglob("*.css")]
    assert not [f.name for f in files if f.read_bytes().count(b"\n") > 400]
