"""Read one value from the way that people spell it on a command line.

Each reader raises ValueError with a phrase for what it accepts, such as "a whole number".
"""

from __future__ import annotations

import ast
import contextlib
import difflib
import math
import operator
import os
import re
from collections.abc import Collection
from typing import Any

from ..query.model import suggestion

_TRUE = ("true", "yes", "on", "1", "y", "t")
_FALSE = ("false", "no", "off", "0", "n", "f")
_BOOLEANS = {
    **dict.fromkeys((*_TRUE, "enable", "enabled"), True),
    **dict.fromkeys((*_FALSE, "disable", "disabled"), False),
}
# Modules whose Python functions can be node targets, by the name that FX gives each module.
_FUNCTIONS = {"_operator": operator, "math": math}
_DTYPES = {
    **dict.fromkeys(("fp16", "f16"), "float16"),
    **dict.fromkeys(("fp32", "f32"), "float32"),
    **dict.fromkeys(("fp64", "f64"), "float64"),
    **dict.fromkeys(("fp8", "f8", "float8"), "float8_e4m3fn"),
    **dict.fromkeys(("fp4", "f4", "float4"), "float4_e2m1fn_x2"),
    **{f"i{bits}": f"int{bits}" for bits in (8, 32, 64)},
    "bf16": "bfloat16",
    "u8": "uint8",
}


def unquoted(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text


def boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError("true or false")
    return _BOOLEANS[text.lower()]


def boolean_or_path(text: str) -> bool | str:
    """Read a boolean or a path. A word that is nearly a boolean is refused as a likely typo."""
    word = text.lower()
    if word in _BOOLEANS or word in ("none", "null"):
        return _BOOLEANS.get(word, False)
    near = difflib.get_close_matches(word, (*_TRUE, *_FALSE), cutoff=0.65)
    if not word or word.isdigit() or (near and word.isalpha()):
        raise ValueError("true, false or a file, such as ./report.txt")
    return path(text)


def path(text: str) -> str:
    if not text:
        raise ValueError("a path")
    return os.path.expanduser(text)


def whole_number(text: str) -> int:
    if power := re.fullmatch(r"(\d+) *(<<|\*\*) *(\d\d?)", text):
        apply = operator.lshift if power[2] == "<<" else operator.pow
        return int(apply(int(power[1]), int(power[3])))
    for base in (10, 0):
        with contextlib.suppress(ValueError):
            return int(text, base)
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise ValueError("a whole number")


def number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if not math.isnan(float(text)):
            return float(text)
    raise ValueError("a number")


def one_of(choices: Collection[str], text: str) -> str:
    """Read one of `choices`. `EngineCapability.SAFETY` is read as `safety`."""
    word = text.rpartition(".")[2].lower()
    if word not in choices:
        raise ValueError(f"one of {', '.join(choices)}")
    return word


def device(text: str) -> str:
    found = re.fullmatch(r"(?:(cuda|gpu|dla):)?(\d+)|cuda|gpu", text.lower())
    if found is None:
        raise ValueError("a GPU or DLA, such as cuda:0")
    return f"{found[1] or 'cuda'}:{found[2] or 0}"


def dtype(text: str) -> Any:
    import torch

    word = text.rpartition(".")[2].lower()
    found = vars(torch).get(_DTYPES.get(word, word))
    if not isinstance(found, torch.dtype):
        raise ValueError("a dtype, such as float16")
    return found


def capabilities(text: str) -> list[tuple[int, int]]:
    pair = r"(\d+) *[.,] *(\d)\b"
    if not re.fullmatch(rf"(?:[\s,()\[\]{{}}'\"]*{pair})+[\s,()\[\]{{}}'\"]*", text):
        raise ValueError("compute capabilities, such as 8.6,8.9")
    return [(int(major), int(minor)) for major, minor in re.findall(pair, text)]


def items(text: str) -> list[str]:
    """The items of `a,b`, `{a, b}` or `["a", "b"]`."""
    if text[:1] + text[-1:] in ("{}", "[]", "()") or text == "set()":
        # Quoted items may hold commas of their own, as regular expressions do.
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            found = ast.literal_eval(text)
            return [found] if isinstance(found, str) else [str(item) for item in found]
        text = text[1:-1]
    parts = re.split(r",(?!\d*})", text)  # not the comma of a pattern's {1,2}
    return [part.strip(" '\"") for part in parts if part.strip(" '\"")]


def ops(text: str) -> set[str]:
    """The ops' names as upstream spells them. An op without an overload means all overloads."""
    return {name for item in items(text) for name in _overloads(item)}


def _is_aten_overload(words: list[str]) -> bool:
    """Whether the words are like `add.Tensor`, which could also be read as `library.op`."""
    import torch

    packet = getattr(torch.ops.aten, words[0], None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return False
    return len(words) == 2 and words[1] in packet.overloads()


def _overloads(text: str) -> list[str]:
    import torch

    text = re.sub(r"^(F|(torch\.)?nn\.functional)\.", "aten.", text)
    text = re.sub(r"^operator\.", "_operator.", text)
    words = text.replace("::", ".").removeprefix("torch.ops.").split(".")
    # A module is never a graph's node.
    is_module = text.startswith(("nn.", "torch.nn."))
    if len(words) > 3 or is_module or not all(word.isidentifier() for word in words):
        raise ValueError("ops, such as aten.topk or torch.ops.aten.topk.default")
    if words[0] in _FUNCTIONS:
        module, name = _FUNCTIONS[words[0]], words[-1]
        if not hasattr(module, name):
            hint = suggestion(name, dir(module))
            raise LookupError(f"There is no function {text}.{hint}")
        return [f"{words[0]}.{name}"]
    if words[0] == "higher_order":
        return [f"torch.ops.higher_order.{words[-1]}"]
    if words[0] == "torch":
        if not hasattr(torch.ops.aten, words[-1]) and hasattr(torch, words[1]):
            return [text]  # a function that stays in the graph, such as torch.sym_max
        words = ["aten", words[-1]]
    elif len(words) == 1 or _is_aten_overload(words):
        words = ["aten", *words]
    library, name, *overload = words
    packet = getattr(getattr(torch.ops, library), name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        if library == "aten":
            known = torch._C._dispatch_get_all_op_names()
            names = {op[6:].partition(".")[0] for op in known if op[:6] == "aten::"}
            raise LookupError(f"There is no op aten.{name}.{suggestion(name, names)}")
        overload = overload or ["default"]  # the program has yet to register this op
    elif overload and overload[0] not in packet.overloads():
        raise LookupError(
            f"{library}.{name} has no overload {overload[0]!r}. It has "
            f"{', '.join(packet.overloads())}; leave it out to mean all."
        )
    else:
        overload = overload or packet.overloads()
    return [f"torch.ops.{library}.{name}.{each}" for each in overload]
