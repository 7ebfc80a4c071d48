"""The edit table against the source of every supported wheel."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import debugtrt
from debugtrt.patch import wheel
from debugtrt.patch.edits import Drop
from debugtrt.patch.rewrite import rewrite
from debugtrt.patch.table import FEATURES, IMPORTS

CORE = Path(debugtrt.__file__).parent / "core"
VERSIONS = ["2.11.0", "2.12.0", "2.12.1", "2.13.0", "2.14.0"]
WHEELS = [f"torch-tensorrt{flavour}=={v}" for flavour in ("", "-rtx") for v in VERSIONS]
WHEELS.append("torch-tensorrt==2.15.0")


def words(tree):
    """Every name and constant in the code, imports and docstrings aside."""
    found = Counter()
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and ast.get_docstring(
            node
        ):
            node.body[0].value.value = ""
        for field in ("id", "attr", "arg"):
            found[getattr(node, field, None)] += 1
        if isinstance(node, ast.Constant):
            found[node.value] += 1
    del found[None]
    return found


def definitions(text):
    found = {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.ClassDef):
            methods = [m for m in node.body if isinstance(m, ast.FunctionDef)]
            found.update({f"{node.name}.{method.name}": method for method in methods})
            node.body = [part for part in node.body if part not in methods] or [
                ast.Pass()
            ]
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            found[node.name] = node
    return found


@pytest.mark.packaging
@pytest.mark.parametrize("requirement", WHEELS)
def test_the_patched_source_compiles_and_differs_only_by_our_edits(
    requirement, wheel_of
):
    with wheel.opened(wheel_of(requirement)) as package:
        result = rewrite(package.read, package.version)
        result.check()
        changes = {
            p.removeprefix("torch_tensorrt/"): t for p, t in package.changes().items()
        }
        originals = {path: package.read(path) for path in changes}

    edits = {}
    for outcome in result.applied():
        edits.setdefault(outcome.place, []).append(outcome.edit)
    edited_files = {place.file for place in edits}
    assert {path for path, text in originals.items() if text} == edited_files

    for path, text in changes.items():
        if text is None:
            assert [type(edit) for edit in edits[path, ""]] == [Drop]
            continue
        compile(text, path, "exec")
        assert "debugtrt" not in text.lower()
        before, after = definitions(originals[path] or text), definitions(text)
        assert set(after) <= set(before)
        for name, old in before.items():
            own = edits.get((path, name), [])
            if not own:
                assert ast.dump(after[name]) == ast.dump(old), (path, name)
            elif not isinstance(own[0], Drop):
                added, lost = (
                    words(after[name]) - words(old),
                    words(old) - words(after[name]),
                )
                ours = " ".join(f"{edit} {edit.new_code()}" for edit in own)
                assert all(str(word) in ours for word in added), (path, name, added)
                removing = re.search(r"Remove|Redirect|SetThrough", ours)
                assert removing or not lost, (path, name, lost)


def test_each_feature_needs_only_its_own_and_earlier_modules():
    present = set()
    for feature in FEATURES:
        present.update(feature.modules)
        for module in feature.modules:
            for node in ast.walk(ast.parse((CORE / f"{module}.py").read_text())):
                if isinstance(node, ast.ImportFrom) and node.level:
                    needed = (
                        {node.module} if node.module else {a.name for a in node.names}
                    )
                    assert needed <= present, module
        names = re.findall(r"\w+", " ".join(edit.new_code() for edit in feature.edits))
        homes = {IMPORTS[name] for name in names if name in IMPORTS}
        assert {home[1:] for home in homes if home.startswith(".")} <= present
    assert present == {file.stem for file in CORE.glob("*.py")} - {"__init__"}


def test_core_never_names_this_project():
    assert not [
        f.name for f in CORE.glob("*.py") if "debugtrt" in f.read_text().lower()
    ]
