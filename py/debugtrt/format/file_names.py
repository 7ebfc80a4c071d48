"""The names of a recording's files. A name tells a file's run even if the file is corrupt."""

from __future__ import annotations

import hashlib
import re
import secrets
from datetime import datetime

_OURS = re.compile(r"(compile|dynamo|run|calls)-\d{8}-")
_PARTS = re.compile(r"\w+-(?P<time>\d{8}-\d{6}-\d{6})-\w+-run(?P<tag>\w+)\.")


def new_name(kind: str, run: str, now: datetime) -> str:
    """A file name that sorts by time. Its random part keeps ranks in a shared folder apart."""
    return f"{kind}-{now:%Y%m%d-%H%M%S-%f}-{secrets.token_hex(4)}-run{_tag(run)}.jsonl"


def is_ours(name: str) -> bool:
    return _OURS.match(name) is not None


def is_of_run(name: str, run: str) -> bool:
    parts = _PARTS.match(name)
    return parts is not None and parts["tag"] == _tag(run)


def is_of_other_run(name: str, run: str) -> bool:
    return _PARTS.match(name) is not None and not is_of_run(name, run)


def is_of_earlier_run(name: str, other: str) -> bool:
    """Whether the names show that `name` is older than `other`, and from another run."""
    ours, theirs = _PARTS.match(name), _PARTS.match(other)
    if ours is None or theirs is None:
        return False
    return ours["tag"] != theirs["tag"] and ours["time"] < theirs["time"]


def _tag(run: str) -> str:
    """A hash of the run's id, which can be any text and so may not suit a file name."""
    return hashlib.sha256(ascii(run).encode()).hexdigest()[:8]
