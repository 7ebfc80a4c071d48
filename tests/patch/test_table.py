"""The edit table against the source of every supported wheel."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import debugtrt
from debugtrt.patch import wheel
from debugtrt.patch.fork_modules import core_module
from debugtrt.patch.rewrite import rewrite
from debugtrt.patch.table import FEATURES, IMPORTS

CORE = Path(debugtrt.__file__).parent / "core"
OUR_NAMES = {name for name, home in IMPORTS.items() if home == "."}
OUR_NAMES |= {"stage", "converted", "partition_notes", "io_text", "error"}
# Called first by the next commit of the same pull request.
FOR_THE_NEXT = {"noting_decisions", "Layer"}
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
        result = rewrite(package)
        result.check()
        assert not result.left_out()
        changes = {
            p.removeprefix("torch_tensorrt/"): t for p, t in package.changes().items()
        }
        originals = {path: package.read(path) for path in changes}

    edits = {}
    for outcome in result.applied():
        edits.setdefault(outcome.place, []).append(outcome.edit)
    edited_files = {place.file for place in edits}
    obsolete = {place for feature in FEATURES for place in feature.obsolete}
    edited_files |= {place.file for place in obsolete}
    assert {path for path, text in originals.items() if text} == edited_files
    assert changes.pop("dynamo/_DryRunTracker.py") is None

    for path, text in changes.items():
        compile(text, path, "exec")
        assert "debugtrt" not in text.lower()
        before, after = definitions(originals[path] or text), definitions(text)
        assert set(after) - set(before) <= {"CompilationSettings.__post_init__"}
        for name, old in before.items():
            if (path, name) in obsolete and name not in after:
                assert not any(name in (other or "") for other in changes.values())
                continue
            own = edits.get((path, name.removesuffix(".__post_init__")), [])
            if not own:
                assert ast.dump(after[name]) == ast.dump(old), (path, name)
            else:
                added, lost = (
                    words(after[name]) - words(old),
                    words(old) - words(after[name]),
                )
                ours = " ".join(f"{edit} {edit.new_code()}" for edit in own)
                # Edits also quote the statement's own names, and raise stack levels.
                new = [w for w in added if w not in words(old) and w not in (3, 4)]
                assert all(str(word) in ours for word in new), (path, name, new)
                shadowed = {n.id for n in ast.walk(old) if isinstance(n, ast.Name)}
                shadowed &= OUR_NAMES
                assert not shadowed & set(added), (path, name)
                removing = re.search(
                    r"Remove|Redirect|SetThrough|ReplaceBody|Decorate", ours
                )
                assert removing or not lost, (path, name, lost)


@pytest.mark.parametrize("count", range(1, len(FEATURES) + 1))
def test_each_commit_has_what_it_imports_and_nothing_unused(count):
    features = FEATURES[:count]
    names = [name for feature in features for name in feature.modules]
    trees = {name: ast.parse(core_module(name)) for name in names}
    code = " ".join(f"{e} {e.new_code()}" for f in features for e in f.edits)
    used = set(re.findall(r"\w+", code)) | FOR_THE_NEXT
    for name, tree in trees.items():
        used.update(words(tree))
        for node in ast.walk(tree):
            is_ours = isinstance(node, ast.ImportFrom) and node.level
            if is_ours and node.module != "protocols":
                there = (
                    definitions_in(trees[node.module]) if node.module else set(trees)
                )
                assert {alias.name for alias in node.names} <= there, name
    for name, tree in trees.items():
        kinds = (ast.FunctionDef, ast.ClassDef)
        defined = {node.name for node in tree.body if isinstance(node, kinds)}
        assert defined <= used, name


def test_the_features_are_all_of_core():
    modules = {module for feature in FEATURES for module in feature.modules}
    own = {"__init__", "protocols"}
    assert modules == {file.stem for file in CORE.glob("*.py")} - own


def definitions_in(tree):
    targets = [getattr(n, "targets", [getattr(n, "target", n)])[0] for n in tree.body]
    return {
        getattr(node, "name", None) or getattr(node, "id", None) for node in targets
    }


def test_core_never_names_this_project():
    assert not [
        f.name for f in CORE.glob("*.py") if "debugtrt" in f.read_text().lower()
    ]
