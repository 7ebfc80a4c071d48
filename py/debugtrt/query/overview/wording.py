"""Phrases that the answers about a run share."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .graphs import Item

_REASON_SHOWN = 120
_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


def cut(text: str, width: int = _REASON_SHOWN) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def line_of(item: Item) -> str:
    """The item's source line, and also the user's line that leads to it, if the two differ."""
    source, own = item["source"], item.get("user_source")
    via = f" (from {own})" if own and own != source else ""
    return f"{source or 'an unknown line'}{via}"


def site_of(event: Item) -> str:
    """The event's line, and also the traced function's line that reaches it, if the two differ."""
    call = event["call_source"]
    return line_of(event) + (f", called at {call}" if call != event["source"] else "")


def where(item: Item) -> str:
    return line_of(item) + (
        f" in module {item['module']}" if item.get("module") else ""
    )


def reason_of(event: Item) -> str:
    return cut(": ".join(filter(None, (event["reason"], event["explanation"]))))


def engine_span(engine: Item) -> str:
    ends = (where(engine[end]) for end in ("first", "last") if engine[end])
    layers = f", {engine['layers']} layer(s)" if engine["layers"] else ""
    name = f"{engine['name']} of compile {engine['compile']}"
    span = " to ".join(dict.fromkeys(ends))
    return f"{name}, {engine['ops']} op(s){layers}: {span}"


def module_family(module: str | None) -> str | None:
    """`layer.*.dense`, for `layer.0.dense` and its siblings."""
    return module and _NUMBER.sub("*", module)


def by_place(items: Sequence[Item], *keys: str) -> list[tuple[Item, list[Item]]]:
    """Group the items that share `keys`, a source line, and a module or its numbered siblings.

    Returns (representative, group) pairs. The representative is the group's first item, with
    `module_family` as its module if the group spans several modules.
    """
    groups: dict[object, list[Item]] = {}
    for item in items:
        place = item["source"], module_family(item["module"])
        groups.setdefault((place, *(item[key] for key in keys)), []).append(item)
    found = []
    for group in groups.values():
        several = len({item["module"] for item in group}) > 1
        family = {"module": module_family(group[0]["module"])} if several else {}
        found.append(({**group[0], **family}, group))
    return found


def times(count: int) -> str:
    return f" x{count}" if count > 1 else ""


def and_work(share: float | None) -> str:
    """The words that follow a share of ops. They are empty if there are no multiply-adds."""
    return "" if share is None else f", and {share:.4g}% of the multiply-adds"
