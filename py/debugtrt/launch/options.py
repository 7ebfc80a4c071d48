"""Compile options from `NAME=VALUE` text, each read by its own type."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from ..query.model import suggestion
from . import spellings
from .errors import LaunchError
from .option_types import option_types

# Upstream notices a bad value for these options only during the build, where it looks like a fault
# of the engine.
_CHOICES = {
    "engine_capability": ("standard", "safety", "dla_standalone"),
    "ir": ("default", "dynamo", "torch_compile", "ts", "torchscript", "fx"),
    "optimization_level": tuple("012345"),
    "tiling_optimization_level": ("none", "fast", "moderate", "full"),
}
_COLLECTIONS = {
    "Collection",
    "List",
    "Sequence",
    "Set",
    "Tuple",
    "list",
    "set",
    "tuple",
}


def check_options(pairs: Iterable[Sequence[str]]) -> dict[str, Any]:
    """Refuse a wrong name or value, without importing Torch-TensorRT.

    Upstream would ignore a misspelt name in silence, and take "no" for true.
    """
    options = {}
    for name, text in pairs:
        known = option_types()
        if name not in known:
            hint = suggestion(name, known) or " See help(torch_tensorrt.compile)."
            raise LaunchError(f"There is no compile option named {name!r}.{hint}")
        try:
            options[name] = _value(name, known[name], spellings.unquoted(text))
        except ValueError as wanted:
            raise LaunchError(f"{name} takes {wanted}, and got {text!r}.") from None
        except LookupError as error:
            raise LaunchError(f"{name}: {error}") from None
    return options


def read_options(pairs: Iterable[Sequence[str]]) -> dict[str, Any]:
    """The options as keywords for the compiler."""
    options = check_options(pairs)
    if "engine_capability" in options:
        from torch_tensorrt import EngineCapability

        name = options["engine_capability"].upper()
        options["engine_capability"] = EngineCapability[name]
    return options


def _value(name: str, type_: frozenset[str], text: str) -> Any:
    several = bool(type_ & _COLLECTIONS)
    if text.lower() in ("none", "null") and "Optional" in type_:
        return None
    if name in _CHOICES:
        text = str(spellings.whole_number(text)) if "int" in type_ else text
        choice = spellings.one_of(_CHOICES[name], text)
        return int(choice) if "int" in type_ else choice
    if name == "dryrun":  # annotated as a bool, though it also takes a path
        return spellings.boolean_or_path(text)
    if name == "attn_bias_is_causal" and "str" in type_ and text == "proven":
        return text
    if name.endswith("compute_capabilities"):
        return spellings.capabilities(text)
    if "Device" in type_:
        return spellings.device(text)
    if "Target" in type_:
        return spellings.ops(text)
    if "dtype" in type_ and several:
        return {spellings.dtype(item) for item in spellings.items(text)}
    if "dtype" in type_:
        return spellings.dtype(text)
    if "str" in type_ and several:
        return set(spellings.items(text))
    if several:
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            if name != "graph_hooks":
                return ast.literal_eval(text)
    elif "bool" in type_:
        return spellings.boolean(text)
    elif "float" in type_:
        return spellings.number(text)
    elif "int" in type_:
        return spellings.whole_number(text)
    elif "str" in type_:
        is_path = name.endswith(("_path", "_dir", "_file"))
        return spellings.path(text) if is_path else text
    raise ValueError("a Python object, which only a script can give")
