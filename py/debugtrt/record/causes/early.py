"""Failures before a compile's first stage: in `torch.export`, or on the inputs."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._pytree import keystr, tree_flatten_with_path

from ...format.findings import FAILURE, Finding, Place, Raised
from ...format.from_core import SourceLine
from ...graphs.hook_api import first_line, is_library_file, lines_in, source_line
from ..attempts import EarlyFailure
from ..plain_data import outside_text
from .frames import frames_of, is_generated, is_ours
from .public import public_text

Rows = list[tuple[str, str]]

_MODELOPT = "modelopt.torch.quantization"
_DRAFT = "torch.export.draft_export(model, inputs) lists all such problems at once"


def explain_early(failure: EarlyFailure) -> Finding:
    error, inputs = failure.error, dict(_named(failure))
    reason = first_line(error)
    if failure.step == "inputs":
        return _explained(error, *_bad_input(error, inputs, reason))

    text = str(error)
    details: Rows = []
    is_from_data = "data-dependent" in text.partition("\n")[0].lower()
    if _lacks_export_mode(error):
        reason = f"a quantizer of ModelOpt's was traced outside export_torch_mode(). {reason}"
        mode = "modelopt.torch.quantization.utils.export_torch_mode()"
        details = [("next", f"export and compile the model inside `with {mode}:`")]
    elif is_from_data and (made := list(_made_a_tensor(failure))):
        named = " and ".join(f"the {kind} argument {name}" for name, kind in made)
        reason = f"Torch-TensorRT made a tensor of {named}, and this line needs a plain value."
        advice = (
            "export the model yourself with torch.export.export(model, args, kwargs), which "
            "keeps plain values as they are; then call torch_tensorrt.dynamo.compile"
        )
        details = [*(("argument", name) for name, _ in made), ("next", advice)]
    elif is_from_data:
        expression = re.search(r"expression (.*?) \(unhinted", text)
        which = f" ({expression[1]})" if expression else ""
        reason = f"this line needs a condition or a number that depends on data{which}."
        details = [
            (
                "next",
                "use torch.where or torch.cond, or state the answer with torch._check",
            ),
            ("next", _DRAFT),
        ]
    elif "Constraints violated" in text or "0/1 specialized" in text:
        for name, spec in inputs.items():
            for dim, size in _fixed_by_example(spec):
                reason = (
                    f"{name} has an opt_shape of {size} in its dynamic dimension {dim}. "
                    "Export traces with the opt_shape, and fixes any size that is 0 or 1."
                )
                advice = (
                    "give that dimension an opt_shape of 2 or more; min_shape may stay"
                )
                return _explained(error, reason, [("input", name), ("next", advice)])
        problems = re.findall(r"^ +- (.*?)(?: If you're using.*)?$", text, re.MULTILINE)
        reason = " ".join(problems) or reason
        fixes = (
            text.partition("Suggested fixes:\n")[2].partition("\n\n")[0].splitlines()
        )
        details = [("next", f"torch suggests {fix.strip()}") for fix in fixes]
        if "must always be equal" in text and (
            specs := _specs_with_shared_sizes(inputs)
        ):
            share = (
                f"name that size in {specs}, as in Input(shared_dims={{0: 'batch'}})"
            )
            details.insert(0, ("next", share))
    found = _explained(error, reason, details or [("next", _DRAFT)])
    raised = found.raised and replace(found.raised, stack=list(_stack(error)))
    return replace(found, raised=raised, place=Place(module=_module(error)))


def _lacks_export_mode(error: BaseException) -> bool:
    """Whether a quantizer is named or was running, while ModelOpt's switch is off."""
    switches = (
        vars(m) for name, m in list(sys.modules.items()) if name.startswith(_MODELOPT)
    )
    is_off = any(each.get("EXPORT_MODE") is False for each in switches)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames_of(error))
    return is_off and (
        "_quantizer." in str(error)
        or any(name.startswith(_MODELOPT) for name in modules)
    )


def _specs_with_shared_sizes(inputs: dict[str, Any]) -> str:
    """The dynamic `Input` specs, if this release lets them share a size."""
    dynamic = (
        name
        for name, spec in inputs.items()
        if hasattr(spec, "shared_dims") and isinstance(spec.shape, dict)
    )
    return " and ".join(dynamic)


def _made_a_tensor(failure: EarlyFailure) -> Iterator[tuple[str, str]]:
    """The name and type of each Python argument that the model's failing line got as a tensor."""
    frames = frames_of(failure.error)
    own = [(f, line) for f, line in frames if _is_of_the_model(f.f_code.co_filename)]
    forward = next((f for f, _ in own if f.f_code.co_name == "forward"), None)
    if forward is None:
        return
    last, line = own[-1]
    words = re.findall(r"\w+", linecache.getline(last.f_code.co_filename, line))
    used = [last.f_locals.get(word) for word in words]
    names = forward.f_code.co_varnames[1 : forward.f_code.co_argcount]
    given = {**dict(zip(names, failure.args, strict=False)), **failure.kwargs}
    for name, value in given.items():
        got = forward.f_locals.get(name)
        is_changed = isinstance(value, (bool, int, float)) and isinstance(
            got, torch.Tensor
        )
        if is_changed and any(got is each for each in used):
            yield name, type(value).__name__


def _is_of_the_model(file: str) -> bool:
    return not (is_library_file(file) or is_ours(file) or is_generated(file))


def _explained(error: BaseException, reason: str, details: Rows) -> Finding:
    rows = [[label, outside_text(text)] for label, text in details]
    raised = Raised(
        type(error).__name__, outside_text(error), public=public_text(error)
    )
    return Finding(FAILURE, outside_text(reason), raised=raised, details=rows)


def _named(failure: EarlyFailure) -> Iterator[tuple[str, Any]]:
    """Each tensor or `Input` among the inputs, as in "input 0" or "input mask[1]"."""
    for key, given in (*enumerate(failure.args), *failure.kwargs.items()):
        for path, leaf in tree_flatten_with_path(given)[0]:
            yield f"input {key}{keystr(path)}", leaf


def _fixed_by_example(spec: Any) -> Iterator[tuple[int, int]]:
    profile = getattr(spec, "shape", None)
    if isinstance(profile, dict):
        ranges = (profile[f"{which}_shape"] for which in ("min", "opt", "max"))
        for dim, (least, usual, most) in enumerate(zip(*ranges, strict=True)):
            if least != most and usual < 2:
                yield dim, usual


def _bad_input(
    error: BaseException, inputs: dict[str, Any], reason: str
) -> tuple[str, Rows]:
    """Explain a refused input. The guilty input is the one passed to the innermost frame."""
    for frame, _ in reversed(frames_of(error)):
        code = frame.f_code
        given = [
            frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]
        ]
        for name, value in inputs.items():
            is_plain = value is None or isinstance(value, (int, float))
            if is_plain or not any(value is argument for argument in given):
                continue
            if isinstance(value, torch.Tensor) and "memory format" in reason:
                reason = f"{name} is not contiguous: its strides are {value.stride()}."
                advice = "call .contiguous() on it, now and whenever you run the model"
                return (reason, [("input", name), ("next", advice)])
            advice = "pass a tensor or an Input spec, of a dtype that TensorRT has"
            return (f"{name} is refused. {reason}", [("input", name), ("next", advice)])
    return (reason, [])


def _stack(error: BaseException) -> Sequence[SourceLine]:
    """The model's lines. Dynamo and the constraint solver report them outside the traceback."""
    places = [(frame.f_code.co_filename, line) for frame, line in frames_of(error)]
    places += [(f.filename, f.lineno) for f in getattr(error, "real_stack", None) or ()]
    stack = [
        source_line(file, line, linecache.getline(file, line))
        for file, line in places
        if _is_of_the_model(file)
    ]
    told = str(error).partition("User stack:")[2].partition("\n\n")[0]
    return stack or lines_in(told)


def _module(error: BaseException) -> str | None:
    call = torch.nn.Module._call_impl.__code__
    running = [f.f_locals["self"] for f, _ in frames_of(error) if f.f_code is call]
    # Export runs the model inside a wrapper of its own.
    own = [m for m in running if not type(m).__module__.startswith("torch.export")]
    if not own:
        return None
    return next((path for path, m in own[0].named_modules() if m is own[-1]), None)
