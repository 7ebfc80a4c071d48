"""The graph hook."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from ...format.findings import Finding
from ...graphs.analysis import tensors_in
from ...graphs.frozen import FrozenGraph, constants_of, freeze
from ...graphs.hook_api import GraphHookInfo, Phase, first_line, value_of
from ...graphs.operations import without_default_device
from ...graphs.quantizers import float_self, is_quantizer
from ..verify.findings import error_for, finding
from ..verify.signature import ExampleInputs
from .cures import cures
from .drift import LOW_PRECISION
from .layers import LayerCheck
from .quantization import QuantizationCheck
from .shadow import Recast
from .spread import Spread, Subject
from .wording import (
    about_close,
    about_gaps,
    about_layers,
    about_onset,
    about_ranges,
    name_of,
    off_by,
)

_IN_FLOAT32 = Recast(LOW_PRECISION, torch.float32)


class CheckPrecision:
    """A graph hook that finds where float16 or bfloat16 ruins the model's result.

    ::

        torch_tensorrt.compile(model, inputs=[x], graph_hooks=[debugtrt.CheckPrecision()])

    It runs the model beside a float32 copy of itself on the CPU. If an output is ruined, it
    raises `VerificationError`, with the node at which that began and the remedies that it
    tried. For a float32 model it previews both dtypes, and raises nothing.

    For a model that ModelOpt has quantized, it also compares the model with and without its
    quantizers, on the example inputs and then in the compiled model's calls.

    Args:
        collect: Raise nothing, and let the compile go on.

    Attributes:
        findings: What it has found in all its compiles, and what it could not check.
    """

    _previews = True

    def __init__(self, collect: bool = False) -> None:
        self.findings: list[dict[str, Any]] = []
        self._collect = collect
        self._checks: dict[int, _PrecisionCheck] = {}

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        check = self._checks.get(info.compile_id)
        if info.is_build and check and not check.is_over:
            self._note(check.conclude(info, is_whole=not info.graph_path), info)

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if info.error is not None:
            self._checks.pop(info.compile_id, None)
            return
        if info.index == 0:
            self._checks[info.compile_id] = _PrecisionCheck(
                gm, self._previews, self._keep
            )
        if check := self._checks.get(info.compile_id):
            self._note(check.after_stage(gm, info), info)

    def _note(self, findings: Iterator[Finding], info: GraphHookInfo) -> None:
        found: list[Finding] = []
        try:
            with without_default_device():
                found.extend(findings)
        except Exception as error:  # such as memory running out; the compile can go on
            message = f"Precision was not checked to the end: {first_line(error)}"
            found.append(finding("not_checked", info, message))
            self._checks[info.compile_id].is_over = True
        if info.phase is Phase.COMPILED:
            del self._checks[info.compile_id]
        info.findings.extend(each.for_users() for each in found)
        self._keep(found)

    def _keep(self, found: Sequence[Finding]) -> None:
        self.findings += [each.for_users() for each in found if each.kind != "ranges"]
        for each in found:
            if each.is_fault and not self._collect:
                raise error_for(each)


class CheckProgram(CheckPrecision):
    """The hook for `debugtrt run`.

    A quantization fault does not stop the compile, because the program's real calls tell more than
    the example inputs.
    """

    def _keep(self, found: Sequence[Finding]) -> None:
        for each in found:
            if each.is_fault and each.facts.get("cause") != "quantization":
                raise error_for(each)


class CheckWithoutPreview(CheckPrecision):
    """The hook for tools that only ask whether this compile is right. It skips the preview."""

    _previews = False


class _PrecisionCheck:
    """The precision check of one compile.

    ::

        after_stage()
        ├── _check_model()      the decomposed graph, before constants are folded
        │   └── _preview()      if it has no low precision
        └── conclude()          the lowered graph and the networks, before any build
    """

    def __init__(
        self, gm: GraphModule, previews: bool, keep: Callable[[Sequence[Finding]], None]
    ) -> None:
        self.is_over = False
        self._top, self._previews = gm, previews
        self._inputs = ExampleInputs()
        self._constants: Mapping[str, Any] = {}
        self._model_is_checked = self._is_ruined = False
        self._keep = keep  # takes the findings about calls
        self._quantization: QuantizationCheck | None = None
        self._said: list[str] = []  # for the summary

    def after_stage(self, gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
        from ...network.hook import shows_one_engine  # imports Torch-TensorRT

        if not info.graph_path:
            self._top = gm
            self._inputs.follow(gm, info, self._constants)
            self._constants = {} if self.is_over else constants_of(gm)
        if (
            info.phase is Phase.COMPILED
            and self._quantization
            and not info.settings.dryrun
        ):
            self._quantization.watch(gm, self._inputs.origins(gm), self._keep)
        if self.is_over:
            return
        if info.phase is Phase.DECOMPOSITION and not self._model_is_checked:
            yield from self._check_model(info)
        elif info.phase in (Phase.SUBMODULE, Phase.COMPILED):
            is_whole = info.phase is Phase.COMPILED and shows_one_engine(gm, info)
            yield from self.conclude(info, is_whole)

    def conclude(self, info: GraphHookInfo, is_whole: bool) -> Iterator[Finding]:
        graph = freeze(self._top)
        if dtype := _low_dtype(graph):
            subject = Subject(graph, self._inputs.values(self._top), _IN_FLOAT32)
            layers = LayerCheck(graph, info.settings, is_whole)
            spread = subject.spread(None, also=layers)
            # Lowering adds values of its own, which may ruin a model that passed before.
            if not self._model_is_checked or (spread.is_ruined and not self._is_ruined):
                yield from self._judge(subject, spread, dtype, info)
            for fault, output in layers.faults(subject, spread.outputs):
                yield about_layers(info, fault, output)
                self._said.append(f"In the network, an output is {off_by(output)}.")
            yield from about_close(info, layers.close, "A layer of {}")
            yield from about_gaps(info, "the layers of", layers.unchecked)
            self._said.append(f"It ran the layers of {layers.networks} network(s).")
        elif not self._model_is_checked:
            yield from self._check_model(info)
        if self._inputs.invented and self._said:
            self._said.append(f"It made up {', '.join(self._inputs.invented)}.")
        self.is_over, self._constants = True, {}
        if self._said:
            said = " ".join(self._said)
            yield finding("summary", info, f"CheckPrecision, on the CPU: {said}")

    def _check_model(self, info: GraphHookInfo) -> Iterator[Finding]:
        self._model_is_checked = True
        graph, inputs = freeze(self._top), self._inputs.values(self._top)
        if any(map(is_quantizer, graph.nodes())):
            self._quantization = QuantizationCheck(self._top, graph, self._inputs, info)
            yield from self._quantization.of_example()
            # A change in the last bit moves a quantizer's result by a whole step.
            graph = float_self(graph)
        if dtype := _low_dtype(graph):
            subject = Subject(graph, inputs, _IN_FLOAT32)
            yield from self._judge(subject, subject.spread(None), dtype, info)
        elif self._previews:
            yield from self._preview(Subject(graph, inputs, None), info)

    def _judge(
        self, subject: Subject, spread: Spread, dtype: torch.dtype, info: GraphHookInfo
    ) -> Iterator[Finding]:
        self._is_ruined = spread.is_ruined
        self._said.append(
            f"In {name_of(dtype)}, over {spread.nodes} node(s), the worst output is "
            f"{off_by(spread.worst)}."
        )
        if spread.is_ruined:
            autocast = bool(getattr(info.settings, "enable_autocast", False))
            ruined = Recast(frozenset({dtype}), dtype, casts_belong_to_users=autocast)
            tried = list(cures(subject, ruined, info.settings))
            yield about_onset(info, spread, dtype, tried, preview=False)
        yield from about_close(info, spread.close, "{}")
        yield from about_gaps(info, "node", spread.skipped)
        yield about_ranges(info, spread, subject.graph.graph)

    def _preview(self, subject: Subject, info: GraphHookInfo) -> Iterator[Finding]:
        for dtype in (torch.float16, torch.bfloat16):
            recast = Recast(frozenset({torch.float32}), dtype)
            spread = subject.spread(recast)
            self._said.append(
                f"In {name_of(dtype)} the worst output would be {off_by(spread.worst)}."
            )
            if spread.is_ruined:
                tried = list(cures(subject, recast, info.settings))
                yield about_onset(info, spread, dtype, tried, preview=True)
            yield from about_close(info, spread.close, "Preview: {}")
            yield from about_gaps(info, f"{name_of(dtype)}, in node", spread.skipped)
            if dtype is torch.float16:  # bfloat16 has the range of float32
                yield about_ranges(info, spread, subject.graph.graph)
        self._said.append("A preview has no network to check.")


def _low_dtype(graph: FrozenGraph) -> torch.dtype | None:
    dtypes = {t.dtype for node in graph.nodes() for t in tensors_in(value_of(node))}
    return next((d for d in (torch.float16, torch.bfloat16) if d in dtypes), None)
