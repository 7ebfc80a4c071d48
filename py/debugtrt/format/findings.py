"""What went wrong, or is worth knowing, and where.

Users get and append plain dicts, and recordings and JSON hold such dicts. Inside debugtrt all is
a `Finding`, and `Finding.from_dict` and `to_dict` are the only way between the two.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypedDict

from .checking import checked
from .from_core import SourceLine
from .lists import at_most
from .remedy import Remedy

# What a finding does to the verdict of its run.
FAULT = "fault"  # it fails the run
UNCHECKED = "unchecked"  # the run can't pass, since what was asked for was not checked
WARNING = "warning"
NOTE = "note"  # it says what a check did, and nothing about the model

FAILURE = "failure"  # the kind for an exception
# The kinds that Verify raises for.
FAULT_KINDS = (
    "mismatch",
    "alias",
    "network_mismatch",
    "engine_mismatch",
    "lost_write",
    "call_refused",
    "call_mismatch",
    "call_failed",
)
# Any other kind is a warning, unless the finding states its `level`.
_LEVELS = {
    **dict.fromkeys(FAULT_KINDS, FAULT),
    **dict.fromkeys(
        (FAILURE, "converter_failure", "broken_engine", "precision"), FAULT
    ),
    **dict.fromkeys(
        ("summary", "not_checked", "ranges", "calls", "loaded", "quantization"), NOTE
    ),
}


@dataclass(frozen=True)
class Place:
    """Where something is in the compile and in the model. A field is None if unknown."""

    index: int | None = None  # of the stage
    phase: str | None = None
    stage: str | None = None
    graph_path: str | None = None
    node: str | None = None
    op: str | None = None
    module: str | None = None
    source: str | None = None  # file.py:LINE
    user_source: str | None = None  # the innermost line outside installed packages
    code: str | None = None  # that line with its text and module, as a row to show
    # A row like `code` for `source`, if `source` is in a library.
    library: str | None = None

    @property
    def code_row(self) -> str | None:
        """`code`, or as much of it as is known without the text of the line."""
        line = self.user_source or self.source
        module = f"   in module {self.module}" if self.module else ""
        return self.code or (line and line + module)

    def __str__(self) -> str:
        return f"{self.node} ({self.user_source or self.source or 'source unknown'})"

    def __or__(self, other: Place) -> Place:
        """A copy of this place, overridden by each field of `other` that is not None."""
        return replace(self, **{k: v for k, v in vars(other).items() if v is not None})


@dataclass(frozen=True)
class Raised:
    """The exception that ended a compile, and the evidence of where it came from."""

    type: str
    message: str
    node: int | None = None  # the id of the node that is the cause
    tripped: int | None = None  # the id of the node that the exception was raised for
    layer: str | None = None
    tensorrt: list[str] = field(default_factory=list)  # TensorRT's errors
    # Before the first stage there are no nodes, so the error carries its own source lines.
    stack: list[SourceLine] = field(default_factory=list)
    # The message's first line, keeping only the words found in the compiler's own source.
    public: str | None = None
    dtype: str | None = None  # the dtype that TensorRT refused, such as "uint8"


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    level: str = ""  # by default, the usual one for the kind
    place: Place = Place()
    remedy: Remedy | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)  # the dict's other keys
    compile: int | None = None  # the compile's number, set when the recording is read
    # Set only if this finding ended a compile. A recording keeps it in the stage's `error`.
    raised: Raised | None = None
    details: Sequence[Sequence[str]] = ()  # (label, text): evidence, and next steps

    def __post_init__(self) -> None:
        if not self.level:
            object.__setattr__(self, "level", _usual_level(self.kind, self.facts))

    @property
    def is_fault(self) -> bool:
        return self.level == FAULT

    def with_facts(self, facts: Facts) -> Finding:
        return replace(self, facts={**self.facts, **facts})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Finding:
        """Read a finding from a dict, in which a user's hook may have put anything.

        A value whose type does not suit its field is kept in `facts`.
        """
        facts = dict(data)

        def take(key: str, kind: type = str) -> Any:
            is_typed = type(facts.get(key)) is kind and facts[key] != ""
            return facts.pop(key) if is_typed else None

        kind, message = take("kind") or "", take("message") or ""
        place = {k: take(k, int if k == "index" else str) for k in _PLACE_KEYS}
        remedy = None
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            remedy = checked(Remedy.from_dict(facts["remedy"]))
        stated = facts.get("level") in (FAULT, UNCHECKED, WARNING, NOTE)
        level = facts["level"] if stated else _usual_level(kind, facts)
        return cls(kind, message, level, Place(**place), remedy, facts)

    def to_dict(self) -> dict[str, Any]:
        typed = {"kind": self.kind or None, "message": self.message or None}
        data = {k: v for k, v in (typed | vars(self.place)).items() if v is not None}
        if self.level != _usual_level(self.kind, self.facts):
            data["level"] = self.level
        if self.remedy is not None and "remedy" not in self.facts:
            data |= {"way_round": str(self.remedy), "remedy": self.remedy.to_dict()}
        return {**data, **self.facts}

    def for_users(self) -> dict[str, Any]:
        """Like `to_dict`, but a fault has every key that the manual lists, with None if unknown."""
        return dict.fromkeys(_PROMISED if self.is_fault else ()) | self.to_dict()

    def __str__(self) -> str:
        return self.message or str(self.facts.get("message", self.to_dict()))

    @property
    def way_round(self) -> str | None:
        """The remedy as code to paste."""
        said = self.facts.get("way_round") or self.remedy
        return str(said) if said else None

    @property
    def rows(self) -> list[tuple[str, str | None]]:
        """The (label, text) rows that are shown below the finding's message."""
        return [("your code", self.place.code_row), *self._labelled()]

    def _labelled(self) -> Iterator[tuple[str, str]]:
        data = self.to_dict()
        for key, label in _LABELS.items():
            said = data.get(key) or []
            texts = said if isinstance(said, list) else [said]
            yield from ((label, text) for text in at_most(map(str, texts), _LISTED))


_PLACE_KEYS = [each.name for each in fields(Place)]
_PROMISED = ("node", "op", "module", "source", "user_source", "library", "way_round")


def _usual_level(kind: str, facts: Mapping[str, Any]) -> str:
    """The default level. A preview only warns, since the model does not use that dtype."""
    return WARNING if facts.get("preview") else _LEVELS.get(kind, WARNING)


class Facts(TypedDict, total=False):
    """What debugtrt's own checks measure. None means unknown."""

    # A difference
    absolute_error: float | None
    relative_error: float | None
    rtol: float | None
    atol: float | None
    difference: str  # what kind of difference it is, with none of the values
    output: str  # how the graph's or the engine's result differs
    was: str  # the node's call before the stage
    now: str
    altered: str | None  # the constants whose values the stage changed
    unchecked: list[str]  # earlier stages that did not run, and so are suspects too
    right: str | None  # a few of the elements that differ, or the shape and dtype
    wrong: str | None
    invented: str  # the inputs whose values Verify invented
    option: str  # the option that was ignored
    # A network or an engine
    fault_of: str | None  # "Torch-TensorRT", "TensorRT" or "your converter"
    converter: str | None  # file.py:LINE
    layers: list[str]
    # The shapes of the model's inputs, if they differ from the example's.
    shapes: dict[str, list[int]]
    not_random: bool  # the op should draw random numbers, and does not
    is_tie: bool  # the node was not checked, because rounding tipped a near tie
    # A call of the compiled model
    call: int  # the first is 1
    caller: str | None  # the line that made the call
    input: str  # the node whose value was refused
    saved: str  # whether the call was saved, and where
    calls: int  # in the summary of calls: how many were made
    checked_calls: int
    outputs: dict[str, dict[str, Any]]
    # Precision
    dtype: str
    preview: bool  # the model is float32, and would go wrong in `dtype`
    cause: str | None  # "overflow", "underflow", "digits", "close" or "quantization"
    range: list[float] | None  # of the node's values in float32
    ranges: dict[str, list[Any]]  # by node: least, most, how that fits, and the dtype
    remedies: list[dict[str, Any]]  # each with the error that it leaves
    tried: list[str]  # `remedies`, in words
    quantizers: list[dict[str, Any]]  # the costliest first
    costliest: list[str]  # the first few `quantizers`, in words
    seen: str  # "example" or "calls"
    way_round: str  # what to do, if no `Remedy` can say it
    # A summary: how many were checked, or which were not
    graphs: int
    engines: int | list[str]
    networks: int
    nodes: int
    sizes: list[str]
    faults: int


_LABELS = {
    "way_round": "workaround",
    "library": "library",
    "caller": "called at",
    "was": "was",
    "now": "now",
    "altered": "altered",
    "right": "right",
    "wrong": "wrong",
    "invented": "invented",
    "layers": "layer",
    "converter": "converter",
    "fault_of": "fault of",
    "output": "result",
    "tried": "tried",
    "costliest": "quantizer",
    "saved": "saved",
}
_LISTED = 6
