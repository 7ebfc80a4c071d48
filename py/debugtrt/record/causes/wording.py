"""Put a binding's or a builder's dump into words."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator

from torch.fx import Node

from ...format.python_values import without_python_values
from ...format.tensor_text import without_values
from ...graphs.hook_api import brief, value_of
from .frames import frames_of

_OVERLOADS = re.compile(
    r"(\w*)\(\): incompatible \w+ arguments\..*?\n(.*?)\n\s*Invoked with: "
    r"(.*?)(?:\n\nWhile|\n\nDid|\Z)",
    re.S,
)
_LONGEST = 200


def binding_error(error: BaseException) -> str | None:
    """What a function of TensorRT's wanted and was passed, if it refused its arguments."""
    found = _OVERLOADS.search(without_values(str(error)))
    if found is None:
        return None
    signatures = re.findall(r"\d+\. \((.*)\) ->", found[2])
    # The first argument is the network or the layer itself.
    wanted = (", ".join(map(_plain, list(_split(s))[1:])) for s in signatures)
    passed = ", ".join(
        map(_plain, list(_split(found[3].replace("; kwargs:", ",")))[1:])
    )
    passed = without_python_values(passed)  # they may be the model's inputs
    name = found[1] or _attribute_being_set(error)
    return (
        f"TensorRT's {name} takes ({') or ('.join(wanted)}), and the converter passed "
        f"({passed})."
    )


def _attribute_being_set(error: BaseException) -> str:
    frame, line = frames_of(error)[-1]
    found = re.search(r"\.(\w+) =", linecache.getline(frame.f_code.co_filename, line))
    return found[1] if found else "setter"


def _split(text: str) -> Iterator[str]:
    """Split `text` at the commas that are outside all brackets."""
    depth = start = 0
    for at, character in enumerate(text):
        depth += (character in "([<{") - (character in ")]>}")
        if character == "," and not depth:
            yield text[start:at]
            start = at + 1
    yield text[start:]


def _plain(argument: str) -> str:
    text = " ".join(argument.split())
    text = re.sub(r"<[\w.]*?(\w+) object at 0x\w+>", r"\1", text)
    text = re.sub(
        r"(?:Parameter containing: )?tensor\(<(.*?)>.*\)", r"a torch tensor \1", text
    )
    text = re.sub(r"array\(<(.*?)>.*\)", r"a NumPy array \1", text)
    text = re.sub(r"<(\w+\.\w+): \d+>", r"\1", text)  # a member of an enum
    return re.sub(r"^arg\d+: |\b(?:tensorrt\w*|typing)\.", "", text)


def without_dump(text: str) -> str:
    """The builder's own words, without the dump of its inner graph that follows them."""
    text = re.sub(r"\[\w+\.cpp:\d+: \w+\] ", "", text)
    return re.sub(r":\s+\d+: (\w+):.* \| .*", r" \1.", text, flags=re.S)


def short_reason(reason: str, node: Node | None, layer: str | None = None) -> str:
    """Shorten TensorRT's message, and put the node's inputs in place of any dump."""
    if not reason.startswith("TensorRT says: "):
        return reason
    if layer:  # the layer is shown in a row of its own
        reason = re.sub(rf"(?:I\w+Layer )?{re.escape(layer)}: ", "", reason)
    reason = re.sub(r" In \w+ at /\S+", "", reason)  # TensorRT's own source line
    has_dump, reason = " | " in reason, without_dump(reason)
    if len(reason) > 2 * _LONGEST:
        reason = f"{reason[:_LONGEST]} ..."
    if not has_dump:
        return reason
    inputs = [value_of(used) for used in node.all_input_nodes] if node else []
    given = ", ".join(brief(value) for value in inputs if value is not None)
    return f"{reason} Its inputs are {given}." if given else reason
