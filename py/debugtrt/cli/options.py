"""`--set name=value`: compile options on the command line."""

from __future__ import annotations

import argparse
import ast
import inspect
from typing import Any

from ..query.model import suggestion
from .errors import UsageError


def add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_pair,
        dest="settings",
        metavar="NAME=VALUE",
        help="a compile option, such as min_block_size=1; repeatable",
    )


def _pair(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        parsed = ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        parsed = value
    if name in ("torch_executed_ops", "torch_executed_modules") and isinstance(
        parsed, str
    ):
        parsed = {part.strip(" '\"") for part in parsed.strip("{}[]").split(",")}
    return name, parsed


def checked_options(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The options as keywords. Upstream would ignore a misspelt one in silence."""
    import torch
    import torch_tensorrt

    parameters = inspect.signature(torch_tensorrt.dynamo.compile).parameters
    known = {n: p.default for n, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
    options = {}
    for name, value in pairs:
        if name not in known:
            hint = (
                suggestion(name, known) or " See help(torch_tensorrt.dynamo.compile)."
            )
            raise UsageError(f"There is no compile option named {name!r}.{hint}")
        if type(known[name]) is int and type(value) is not int:
            raise UsageError(f"{name} takes a whole number, and got {value!r}.")
        as_dtype = getattr(torch, str(value).removeprefix("torch."), None)
        options[name] = as_dtype if isinstance(as_dtype, torch.dtype) else value
    return options
