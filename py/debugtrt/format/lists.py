"""Cut a long list short, and say so."""

from __future__ import annotations

from collections.abc import Iterable

IN_JSON = ", which --json lists"


def and_more(count: int, where: str = "") -> str:
    """The words that count the items left out. `where` says how to see them."""
    return f"and {count} more{where}"


def at_most(texts: Iterable[str], limit: int, where: str = "") -> list[str]:
    """The first `limit` texts, followed by "and N more" if any are left out."""
    found = list(texts)
    rest = len(found) - limit
    return found if rest <= 0 else [*found[:limit], and_more(rest, where)]
