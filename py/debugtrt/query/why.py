"""Work out what a question names: a node, a layer, a module, a line, or a pasted error."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..format.from_core import layer_metadata
from ..format.nodes import RecordedNode
from ..format.tensor_text import without_values
from .diff import node_dict
from .failure import explain_failure
from .model import Compile, RecordingError, suggestion
from .runs import explain_run, newest_run
from .trace import Answer, Rows, ancestry, explain_node, made_in, short_op

_LISTED = 40


class Match(NamedTuple):
    compile: Compile
    node: RecordedNode


def why(compiles: Sequence[Compile], question: str | None) -> Answer:
    """Answer from the newest run of `compiles`, or else from the others."""
    text = (question or "").strip()
    if not text:
        return explain_run(compiles)
    with suppress(RecordingError):
        return _answer(newest_run(compiles), text)
    return _answer(compiles, text)


def _answer(compiles: Sequence[Compile], text: str) -> Answer:
    newest_first = list(reversed(compiles))
    for find in (_by_name, _by_layer):
        if matches := _distinct(m for c in newest_first for m in find(c, text)):
            return _one_or_candidates(text, matches)
    for find, what in ((_by_line, "from"), (_by_module, "in module")):
        if matches := _distinct(m for c in newest_first for m in find(c, text)):
            return _nodes(f"{len(matches)} node(s) {what} {text}:", "nodes", matches)
    for compile_ in newest_first:
        if _is_its_error(compile_, text):
            return explain_failure(compile_)
    if matches := _distinct(m for c in newest_first for m in _in_message(c, text)):
        return _one_or_candidates("This message", matches)
    raise RecordingError(_nothing_found(compiles, text))


def _distinct(matches: Iterator[Match]) -> list[Match]:
    first_in: dict[object, Compile] = {}
    found = []
    for match in matches:
        node = match.node
        key = (node.name, node.target, node.module, node.source)
        if first_in.setdefault(key, match.compile) is match.compile:
            found.append(match)
    return found


def _one_or_candidates(subject: str, matches: list[Match]) -> Answer:
    if len(matches) == 1:
        return explain_node(matches[0].compile, matches[0].node.id)
    headline = f"{subject} could mean {len(matches)} nodes. Ask for one of them:"
    return _nodes(headline, "ambiguous", matches)


def _nodes(headline: str, kind: str, matches: list[Match]) -> Answer:
    if kind == "nodes" and len(matches) == 1:
        return explain_node(matches[0].compile, matches[0].node.id)
    several = len({match.compile.number for match in matches}) > 1
    entries, lines = [], []
    for compile_, node in matches:
        ask = f"{node.name}@{node.stage}" if kind == "ambiguous" else node.name
        ask += f" --compile {compile_.number}" if several else ""
        made = made_in(compile_, node.id)
        entries.append(
            {**node_dict(compile_, node), "compile": compile_.number, "ask": ask}
        )
        module = f"in module {node.module}" if node.module else None
        maker = f"made by {made.name}" if made.index else "in the input graph"
        parts = (
            ask,
            short_op(node),
            str(node.source or "source unknown"),
            module,
            maker,
        )
        lines.append("   ".join(part for part in parts if part))
    if len(lines) > _LISTED:
        lines[_LISTED:] = [f"and {len(lines) - _LISTED} more; --json lists them all"]
    rows: Rows = [("node", line) for line in lines]
    return Answer(kind, headline, rows, {"nodes": entries})


def _by_name(compile_: Compile, text: str) -> Iterator[Match]:
    """Tracing numbers nodes afresh, so a name can mean several. `name@STAGE` picks one."""
    asked = re.fullmatch(r"%?(\w+)(?:@([0-9]{1,9}))?", text)
    if asked is None:
        return
    name, stage = asked[1], asked[2] and int(asked[2])
    found = {
        version.id: version
        for versions in compile_.history
        for version in versions
        if version.name == name
    }
    if isinstance(stage, int):
        at = compile_.stages[stage : stage + 1]
        held = [n for n in found if at and at[0].holds(n) is not None]
        found = {n: found[n] for n in held if compile_.node(n, stage).name == name}
    # A submodule's input has the name of the node outside that it stands for. Prefer that.
    real = {n: v for n, v in found.items() if compile_.across_boundaries(n) == n}
    ancestors = {older for number in real for older in ancestry(compile_, number)[1:]}
    latest = [v for n, v in (real or found).items() if n not in ancestors]
    yield from (Match(compile_, version) for version in reversed(latest))


def _by_layer(compile_: Compile, text: str) -> Iterator[Match]:
    for number, layers in compile_.layers.items():
        if any(layer.name == text for layer in layers):
            yield Match(compile_, compile_.node(number))


def _ops(compile_: Compile, wanted: list[int]) -> Iterator[Match]:
    """Of these nodes, those that last to the end or, if none does, those that came last."""
    ids = {n for n in wanted if compile_.across_boundaries(n) == n}
    final = (
        [n for n in compile_.nodes(compile_.stages[-1]) if n.id in ids] if ids else []
    )
    ends = (
        compile_.node(n)
        for n in sorted(ids)
        if ids.isdisjoint(compile_.children.get(n, ()))
    )
    yield from (Match(compile_, node) for node in final or ends)


def _by_line(compile_: Compile, text: str) -> Iterator[Match]:
    asked = re.fullmatch(r"(.+):([0-9]{1,9})", text.replace("\\", "/"))
    if asked is None:
        return
    file, line = "/" + asked[1].removeprefix("./").lstrip("/"), int(asked[2])
    found = [
        node.id
        for *_, node in compile_.history
        if any(
            at.line == line and f"/{at.file}".replace("\\", "/").endswith(file)
            for at in filter(None, node.stack or [node.source])
        )
    ]
    yield from _ops(compile_, found)


def _by_module(compile_: Compile, text: str) -> Iterator[Match]:
    found = [
        n.id
        for *_, n in compile_.history
        if f"{n.module or ''}.".startswith(f"{text}.")
    ]
    yield from _ops(compile_, found)


def _is_its_error(compile_: Compile, text: str) -> bool:
    error = compile_.failed.error if compile_.failed else None
    if error is None:
        return False
    # The recording has no tensor values, and terminals and bug trackers rewrap.
    text = " ".join(without_values(text).split())
    first = error.message.strip().partition("\n")[0]
    known = [" ".join(part.split()) for part in (first, *error.tensorrt)]
    whole = " ".join(
        f"{error.type}: {error.message} {' '.join(error.tensorrt)}".split()
    )
    return any(part and part in text for part in known) or (
        " " in text and text in whole
    )


def _in_message(compile_: Compile, text: str) -> Iterator[Match]:
    """Messages come from late in a compile, so they use the names that nodes had last."""
    named = {
        layer.name: number
        for number, layers in compile_.layers.items()
        for layer in layers
        if layer.name in text
    }
    longest = [
        n for name, n in named.items() if sum(name in other for other in named) == 1
    ]
    if longest:
        yield from (Match(compile_, compile_.node(n)) for n in dict.fromkeys(longest))
        return
    names = [origin.node for origin in layer_metadata.decode(text)]
    names = names or re.findall(r"While executing %(\w+)", text)
    names = names or re.findall(r"(?<!\S)%(\w+)|[(\[]%(\w+)", text)
    for name in dict.fromkeys("".join(found) for found in names):
        matches = list(_by_name(compile_, name))
        current = [m for m in matches if compile_.node(m.node.id).name == name]
        final = [m for m in current if compile_.stages[-1].holds(m.node.id) is not None]
        yield from final or matches


def _nothing_found(compiles: Sequence[Compile], text: str) -> str:
    nodes = [
        v for compile_ in compiles for versions in compile_.history for v in versions
    ]
    if re.fullmatch(r".+:[0-9]+", text):
        hint = suggestion(text, (str(node.source) for node in nodes if node.source))
        return f"No node comes from {text} in this recording.{hint}"
    if len(text.split()) > 1 and not text.startswith(("[", "Cast")):
        return (
            "This message is not the recorded failure, and names no recorded node or layer. "
            "Run `debugtrt why DIR` with no name to see how the compile ended."
        )
    name = text.removeprefix("%")
    choices = {node.name for node in nodes} | {n.module for n in nodes if n.module}
    for compile_ in compiles:
        choices.update(
            layer.name for found in compile_.layers.values() for layer in found
        )
    hint = suggestion(name, choices) or " `debugtrt show DIR STAGE` lists the nodes."
    return f"No node named {name!r} in this recording.{hint}"
