"""A comparison as lines of text. The JSON has what these leave out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile

from ...format.lists import IN_JSON, and_more
from ..document import Line
from .graphs import Item
from .wording import by_place, cut, engine_span, reason_of, site_of, times, where

_SIGNS = {"removed": ("-", "red"), "added": ("+", "green"), "edited": ("~", "yellow")}
_PASSES = {
    "added": "came to",
    "removed": "went from",
    "moved": "moved in",
    "skipped": "now skipped in",
    "unskipped": "no longer skipped in",
}
_ROWS = 12
_OPS_NAMED = 3
_CALL_WIDTH = 70


def comparison_lines(found: Item) -> Iterator[Line]:
    yield found["headline"], "bold"
    for title, section in comparison_sections(found, _at_most).items():
        if lines := list(section):
            yield f"{title}:", "bold"
            yield from ((f"  {text}", style) for text, style in lines)
    yield from ((note, "dim") for note in found["notes"])


def comparison_sections(
    found: Item, shorten: Callable[[Iterable[Line]], list[Line]]
) -> dict[str, Iterable[Line]]:
    return {
        "Verdicts": (
            (f"{side:<6}  {text}", None) for side, text in found["outcomes"].items()
        ),
        "Failures and findings": shorten(map(_finding, found["findings"])),
        **{
            title: shorten(line for line, _ in rows)
            for title, rows in placed_sections(found).items()
        },
        "Under torch.compile": shorten(map(_event, found["dynamo"])),
        "Graphs": (line for graph in found["graphs"] for line in graph_lines(graph)),
        "Versions": map(_value, found["versions"]),
        "Settings": _settings(found["settings"]),
        "Passes": _passes(found["passes"]),
    }


def placed_sections(found: Item) -> dict[str, Iterable[tuple[Line, list[Item]]]]:
    """The sections about parts of a graph. Each line comes with the items that it is about."""
    return {
        "Layers": _layers(found["layers"]),
        "Fallbacks": _fallbacks(found["fallbacks"]),
        "Engines": ((_signed(e, engine_span(e)), [e]) for e in found["engines"]),
    }


def _at_most(lines: Iterable[Line]) -> list[Line]:
    found = list(lines)
    more = and_more(len(found) - _ROWS, IN_JSON), "dim"
    return found if len(found) <= _ROWS + 1 else [*found[:_ROWS], more]


def _signed(item: Item, text: str) -> Line:
    sign, style = _SIGNS[item["change"]]
    was = ", ".join(f"{key} {value}" for key, value in item.get("was", {}).items())
    return f"{sign} {text}{f' (was: {was})' if was else ''}", style


def _value(item: Item) -> Line:
    return (
        f"{item['name']}  {item['before'] or 'none'} -> {item['after'] or 'none'}",
        None,
    )


def _settings(settings: list[Item]) -> Iterator[Line]:
    unset = [s for s in settings if s["default"] and None in (s["before"], s["after"])]
    yield from (_value(setting) for setting in settings if setting not in unset)
    for side, word in (("before", "new"), ("after", "gone")):
        if names := [s["name"] for s in unset if s[side] is None]:
            yield f"{word}, and not set: {', '.join(names)}", "dim"


def _passes(passes: list[Item]) -> Iterator[Line]:
    for change, words in _PASSES.items():
        phases: dict[str, list[str]] = {}
        for found in passes:
            if found["change"] == change:
                phases.setdefault(found["phase"], []).append(found["name"])
        for phase, names in phases.items():
            yield f"{words} {phase}: {', '.join(names)}", None


def graph_name(graph: Item) -> str:
    source = f" ({graph['source']})" if graph["source"] else ""
    return f"{graph['function'] or 'a model'}{source}"


def stage_name(stage: Item) -> str:
    old, new = stage["before"], stage["after"]
    if old is None:
        return f"{stage['name']} (stage {new}, only in the second)"
    if new is None:
        return f"{stage['name']} (stage {old}, only in the first)"
    return f"{stage['name']} (stage {old}{'' if old == new else f', then {new}'})"


def graph_lines(graph: Item) -> Iterator[Line]:
    old, new = graph["before"], graph["after"]
    if not old or not new:
        only, change = (new, "added") if new else (old, "removed")
        text = f"compile {only['compile']}, {graph_name(only)}: {only['ops']} op(s)"
        yield _signed({"change": change}, text)
    elif graph["parts_at"]:
        numbers = dict.fromkeys(str(side["compile"]) for side in (old, new))
        name = f"compile {' -> '.join(numbers)}, {graph_name(new)}"
        again = ", and meet again" * (
            not graph["ops"]
            and graph["parts_at"]["phase"].endswith("lowering")
            and old["status"] == new["status"]
        )
        yield (
            f"{name}: the graphs part at {stage_name(graph['parts_at'])}{again}",
            None,
        )
    if sizes := graph["sizes"]:
        was, now = (", ".join(sizes[side]) or "none" for side in ("before", "after"))
        yield (
            f"compile {new['compile']}, {graph_name(new)}: dynamic sizes {was} -> {now}",
            "yellow",
        )
    for stage in graph["stages"]:
        counts = ", ".join(f"{stage[key]} {key}" for key in _SIGNS if stage[key])
        yield f"  {stage_name(stage)}: {counts}", "bold"
        ops = [op for op in graph["ops"] if op["stage"].items() <= stage.items()]
        lines = _at_most(line for line, _ in op_lines(ops))
        yield from ((f"    {text}", style) for text, style in lines)


def op_lines(ops: list[Item]) -> Iterator[tuple[Line, list[Item]]]:
    """Each line, with the ops that it is about."""
    # Ops that were added or removed at one source line share a row. Each edited op gets its own.
    rows = [
        {**op, "row": op["op"] if op["change"] == "edited" else op["change"]}
        for op in ops
    ]
    for first, group in by_place(rows, "row"):
        if first["change"] == "edited":
            more = f" {and_more(len(group) - 1)}" if group[1:] else ""
            what = (
                " -> ".join(_where_they_differ(first["before"], first["after"])) + more
            )
        else:
            what = _named(group)
        yield _signed(first, f"{where(first)}  {what}"), group


def _where_they_differ(before: str, after: str) -> Iterator[str]:
    """Two calls, each cut short so that the first difference between them is in sight."""
    shared = sum(takewhile(bool, map(str.__eq__, before, after)))
    op = before[:shared].partition("(")[0]
    skip_to = shared - _CALL_WIDTH // 4
    for text in (before, after):
        if max(map(len, (before, after))) > _CALL_WIDTH and skip_to > len(op) + 4:
            yield f"{op}(...{cut(text[skip_to:], _CALL_WIDTH)}"
        else:
            yield cut(text, shared + _CALL_WIDTH)


def _named(items: list[Item]) -> str:
    names = [item["op"] for item in items]
    distinct = list(dict.fromkeys(names))
    shown = [f"{name}{times(names.count(name))}" for name in distinct[:_OPS_NAMED]]
    rest = sum(name not in distinct[:_OPS_NAMED] for name in names)
    return ", ".join(shown) + (f" {and_more(rest)}" if rest else "")


def _fallbacks(fallbacks: list[Item]) -> Iterator[tuple[Line, list[Item]]]:
    for first, group in by_place(
        fallbacks, "change", "reason", "in_tensorrt_otherwise"
    ):
        text = f"{where(first)}  {_named(group)}: {first['reason']}"
        if first["in_tensorrt_otherwise"]:
            text += f"; the op {'was' if first['change'] == 'added' else 'is now'} in TensorRT"
        yield _signed(first, text), group


def _layers(layers: list[Item]) -> Iterator[tuple[Line, list[Item]]]:
    """Show only the layers that came or went, since most of an op's layers stay the same."""
    rows = []
    for item in layers:
        old, new = Counter[str](item["was"]), Counter[str](item["layers"])
        sides = (
            ", ".join(side.elements()) or "none" for side in (old - new, new - old)
        )
        what = " -> ".join(sides) if old != new else "the same layers in another order"
        rows.append({**item, "what": what})
    for first, group in by_place(rows, "what"):
        yield (f"~ {where(first)}  {_named(group)}: {first['what']}", "yellow"), group


def _event(event: Item) -> Line:
    label = f"{event['kind']}{times(event['count'])}"
    return _signed(event, f"{label}  {site_of(event)}  {reason_of(event)}")


def _finding(item: Item) -> Line:
    place = "" if item["compile"] is None else f"{where(item)}  "
    return _signed(item, f"{item['kind']}  {place}{cut(item['message'])}")
