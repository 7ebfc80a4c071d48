"""An engine's kernels as plain data, from the inspector's JSON or from a TensorRT-RTX plan.

A plan's format is undocumented, so whatever departs from the following is refused. The plan
starts with a table of sections, in which "NGNE" is the engine without most of its weights.
There, each part of the network that TensorRT compiled as one is a block:

    8 bytes   the size of the rest of the block
    "NLYM", 4 bytes of version, 8 bytes for the size of the text
    text      header { version = 5 ... } descriptors { ... } main { ENTRY ... } ...
    code and constants

    ENTRY     KIND={ name=NAME ... layers="METADATA" ... }

A `runtime_fusion` entry has a block of its own, with its unfused parts, inside the outer
one. Stepping over whole blocks leaves those out.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .checking import checked, require
from .number_formats import BITS


class KernelRow(NamedTuple):
    """One step of a built engine."""

    name: str
    kind: str | None  # TensorRT's word for it
    metadata: str  # the joined metadata of the layers in the kernel
    precision: str | None = None  # of its operands, such as "FP8" or "float16"
    multiplies: bool = False  # whether it does a convolution, a matmul or attention


@dataclass(frozen=True)
class KernelList:
    """The `kernels` of a build's `"stage"`, in the order that the engine runs them."""

    #: "inspector", "plan", or "names" if the inspector gave only the kernels' names.
    read_from: str | None = None
    rows: list[KernelRow] = field(default_factory=list)
    #: Why the kernels could not be read.
    not_available: str | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> KernelList:
        width = len(KernelRow._fields)
        rows = [checked(KernelRow(*row[:width])) for row in data["rows"]]
        return checked(cls(data["read_from"], rows, data["not_available"]))


def from_layer_information(data: Any) -> KernelList:
    """Read the kernels from `data`, the parsed JSON of TensorRT's engine inspector.

    Anything else raises ValueError, TypeError or LookupError.
    """
    layers = data["Layers"]
    require(type(layers) is list)
    rows = [
        KernelRow(layer, None, "") if type(layer) is str else _inspected(layer)
        for layer in layers
    ]
    detailed = any(type(layer) is dict for layer in layers)
    return KernelList("inspector" if detailed else "names", list(map(checked, rows)))


def _inspected(layer: Mapping[str, Any]) -> KernelRow:
    """The inspector says a tensor's type within a sentence, such as "Row major linear FP32"."""
    inputs = layer.get("Inputs", ())
    said = [each.get("Datatype") or each.get("Format/Datatype", "") for each in inputs]
    if weights := layer.get("Weights"):
        said.insert(1, weights.get("Type", ""))
    named = ((_TYPES.get(word) for word in text.lower().split()) for text in said)
    types = [next(filter(None, words), None) for words in named]
    return _row(layer["Name"], layer.get("LayerType"), layer.get("Metadata", ""), types)


def _row(
    name: str, kind: str | None, metadata: str, types: list[str | None]
) -> KernelRow:
    """A kernel's row, whose precision is the widest type among its inputs.

    For a product only the first two inputs count, since the others are scales and biases.
    """
    multiplies = bool(_PRODUCT.search(f"{kind} {'' if ']-[' in name else name}"))
    types = types[:2] if multiplies else types
    known = [each for each in types if each]
    is_known = known and len(known) == len(types)
    widest = max(known, key=BITS.__getitem__) if is_known else None
    return KernelRow(name, kind, metadata, widest, multiplies)


_PRODUCT = re.compile(
    r"(?i:gemm|corrltn|correlation|fully_?connected|matrixmultiply|convolution|deconv|_mha)"
    r"|Conv[A-Z]|__myl_(?:[A-Z]\w*)?(?:Fc|Corr)(?![a-z])"
)
# The names of types, as the plan and the inspector spell them.
_TYPES = {
    **dict.fromkeys(("float", "fp32"), "float32"),
    **dict.fromkeys(("half", "fp16"), "float16"),
    **dict.fromkeys(("bfloat16", "bf16"), "bfloat16"),
    **dict.fromkeys(("fp8_e4m3", "fp8"), "FP8"),
    **dict.fromkeys(("fp4_e2m1", "fp4"), "NVFP4"),
    "int8": "INT8",
    "int4": "INT4",
    **{name: name for name in ("uint8", "int32", "int64", "bool")},
}
_PLAN_MAGIC, _BLOCK_MAGIC = b"vtrt", b"NLYM"
_SECTION = struct.Struct("<4s4xQQ")  # its name, start and size
_TABLE_BYTES = 256
_BLOCK = struct.Struct("<Q4s4xQ")
_KNOWN_HEADER = "header {\n  version = 5\n"
_LABEL = re.compile(r" label \w+: *\n")
# Between quotes there can be anything but a quote, even line breaks.
_ENTRY = re.compile(r'  (\w+)=\{ name=("[^"]*"|\S+)((?:"[^"]*"|[^"\n])*)\}\n')
_FIELD = re.compile(r'( layers=)?"([^"]*)"')
_TENSOR = re.compile(r'^  (?:sub_)?tensor=\{((?:"[^"]*"|[^"\n])*) type=(\w+)', re.M)
_NAME, _SCALAR = re.compile(r' name="([^"]*)"'), re.compile(r" dims=\{(?: 1)* \}")
_INPUTS = re.compile(r' input(?:_args)?=\{((?:\s*"[^"]*")*)')


def read_plan(plan: bytes) -> KernelList:
    if not plan.startswith(_PLAN_MAGIC):
        return KernelList(not_available="the plan is not in TensorRT-RTX's format")
    try:
        rows = [row for text in _schedules(plan) for row in _entries(text)]
    except (ValueError, struct.error):
        return KernelList(
            not_available="the plan's schedule is in a form that debugtrt does not know"
        )
    if not rows:
        return KernelList(not_available="the plan holds no schedule as text")
    return KernelList("plan", rows)


def _schedules(plan: bytes) -> Iterator[str]:
    _, end, size = _SECTION.unpack_from(plan, plan.index(b"NGNE", 0, _TABLE_BYTES))
    limit = end + size
    if limit > len(plan):
        raise ValueError
    while (magic := plan.find(_BLOCK_MAGIC, end + 8, limit)) >= 0:
        size, _, length = _BLOCK.unpack_from(plan, magic - 8)
        start = magic - 8 + _BLOCK.size
        if not plan.startswith(b"header {", start):
            end = magic  # a name or a weight that happens to spell the magic
            continue
        end = magic + size
        if not start + length <= end <= limit:
            raise ValueError
        yield plan[start : start + length].decode(errors="replace")


def _entries(text: str) -> Iterator[KernelRow]:
    if not text.startswith(_KNOWN_HEADER):
        raise ValueError
    place = text.index("\nmain {\n") + len("\nmain {\n")
    # By name, each tensor's type, and whether it has more than one element.
    tensors = {
        named[1]: (_TYPES.get(kind), not _SCALAR.search(fields))
        for fields, kind in _TENSOR.findall(text, 0, place)
        if (named := _NAME.search(fields))
    }
    while not text.startswith("}", place):
        if entry := _ENTRY.match(text, place):
            kind, name, rest = entry.groups()
            metadata = (value for key, value in _FIELD.findall(rest) if key)
            inputs = _INPUTS.search(rest)
            names = inputs[1].split('"')[1::2] if inputs else ()
            given = [tensors.get(each, (None, True)) for each in names]
            types = [its_type for its_type, is_large in given if is_large]
            yield _row(name.strip('"'), kind, next(metadata, ""), types)
        found = entry or _LABEL.match(text, place)
        if found is None:
            raise ValueError
        place = found.end()
