"""The commit series for upstream: each feature's code with its tests, docs and message.

These live in `upstream/`, in one numbered folder for each feature of the edit table.
`upstream/pull_requests/` has a description for each group of features.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .docs import corrected_docs
from .fork import Files, fork_files, formatted
from .fork_modules import FORK_FOLDER, FORK_PACKAGE
from .installed import Package
from .table import FEATURES, PULL_REQUESTS

PACKAGE_FOLDER = "py/torch_tensorrt"
TEST_FOLDER = "tests/py/dynamo"
UPSTREAM = Path(__file__).parent / "upstream"
_PAGE = "inspecting_a_compile"

Read = Callable[[str], str | None]


@dataclass(frozen=True)
class Commit:
    message: str
    files: Files  # all that differ from the base, by path in the repository


def commits(package: Package, read: Read) -> Iterator[Commit]:
    extras: Files = _list_package(read)
    has_debugging = read("docsrc/debugging/index.rst") is not None
    page = f"docsrc/{'debugging' if has_debugging else 'user_guide'}/{_PAGE}.rst"
    extras.update(_link_page(read, has_debugging))

    for count, feature in enumerate(FEATURES, 1):
        folder = UPSTREAM / f"{count:02}_{feature.name}"
        if (folder / "page.rst").exists():
            section = (folder / "page.rst").read_text("utf-8")
            extras[page] = "\n".join(filter(None, (extras.get(page), section)))
        for file in folder.glob("*_example.py"):
            extras[f"examples/dynamo/{file.name}"] = formatted(file.read_text("utf-8"))
            extras.update(_list_example(read, file.stem))
        for file in folder.glob("tests/**/*.py"):
            path = file.relative_to(folder / "tests").as_posix()
            extras[f"{TEST_FOLDER}/{path}"] = formatted(file.read_text("utf-8"))
        extras.update(corrected_docs(feature.name, lambda p: extras.get(p) or read(p)))
        code = fork_files(package, FEATURES[:count])
        files = {f"{PACKAGE_FOLDER}/{path}": text for path, text in code.items()}
        yield Commit((folder / "message.txt").read_text("utf-8"), {**files, **extras})


def _list_package(read: Read) -> Files:
    """setup.py names every package. Wherever it names `debug`, name ours in order."""
    lines = (read("setup.py") or "").splitlines(keepends=True)
    sibling = "torch_tensorrt.dynamo.debug"
    result = []
    for line in lines:
        result.append(line)
        if line.lstrip().startswith(f'"{sibling}"'):
            ours = line.replace(sibling, FORK_PACKAGE)
            result.append(ours.replace("dynamo/debug", FORK_FOLDER))
    return {"setup.py": "".join(result)} if result != lines else {}


def _link_page(read: Read, has_debugging: bool) -> Files:
    path = "docsrc/debugging/index.rst" if has_debugging else "docsrc/index.rst"
    entry = _PAGE if has_debugging else f"user_guide/{_PAGE}"
    text = read(path)
    if text is None:
        return {}
    sibling = "debugger" if has_debugging else r"user_guide/\w+"
    found = list(re.finditer(rf"^( +){sibling}\n", text, re.M))
    if not found:
        return {path: f"{text.rstrip()}\n\n.. toctree::\n   :hidden:\n\n   {entry}\n"}
    end = found[-1].end()
    return {path: f"{text[:end]}{found[-1][1]}{entry}\n{text[end:]}"}


def _list_example(read: Read, label: str) -> Files:
    path = "examples/dynamo/README.rst"
    text = read(path) or ""
    line = f"* :ref:`{label}`: Watching the graph through a compile\n"
    changed = re.sub(r"(?m)^(?=\* :ref:`debugger_example`)", line, text, count=1)
    return {path: changed} if changed != text else {}


def descriptions(
    series: Sequence[Commit], added: Sequence[int], branch: str, read: Read
) -> dict[str, str]:
    """Each pull request's text, by its number and name.

    `added` has the number of lines that each commit adds to the package.
    """
    texts, folder = {}, UPSTREAM / "pull_requests"
    for number, (name, features) in enumerate(PULL_REQUESTS.items(), 1):
        places = [FEATURES.index(feature) for feature in features]
        rows = [
            f"{n}. {series[place].message.splitlines()[0]} (+{added[place]})"
            for n, place in enumerate(places, 1)
        ]
        later = len(FEATURES) - places[-1] - 1
        tip = f"{branch}~{later}" if later else branch
        commits = "\n".join(rows) + (
            "\n\nThe numbers are the lines added under `py/`. This is pull request "
            f"{number} of {len(PULL_REQUESTS)}, and ends at `{tip}`."
        )
        text = (folder / f"{name}.md").read_text("utf-8").replace("{commits}", commits)
        testing = (folder / "testing.md").read_text("utf-8")
        texts[f"{number}-{name}"] = _under_template(f"{text}\n{testing}", read)
    return texts


def _under_template(text: str, read: Read) -> str:
    """`text` with the further headings and the check list of upstream's template."""
    template = read(".github/pull_request_template.md") or ""
    kinds = re.findall(r"(?m)^- (?:New feature|This change requires a doc).*", template)
    if kinds:
        text += "\n## Type of change\n\n" + "\n".join(kinds) + "\n"
    # Making the branch runs no test and no linter, so there is nothing to tick.
    if boxes := re.findall(r"(?m)^- \[ \] .*", template):
        text += "\n# Checklist:\n\n" + "\n".join(boxes) + "\n"
    return text
