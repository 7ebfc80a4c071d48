"""In the program's process: hold each compile call, and repeat it with other options."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import itertools
import json
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils._pytree import tree_map_only
from torch_tensorrt.dynamo import CompilationSettings, _compiler
from torch_tensorrt.dynamo.backend import backends
from torch_tensorrt.dynamo.conversion import convert_module

from ...attach.extensions import hooks
from ...checks.call_errors import ExplainCalls
from ...checks.converters import check_converters
from ...checks.precision.hook import CheckWithoutPreview
from ...checks.verify.hook import Verify
from ...format.findings import Finding
from ...graphs.analysis import tensors_in
from ...graphs.calls import Call, CallWatch
from ...graphs.hook_api import GraphHookInfo, in_hook, is_library_file, origin, value_of
from ...nogpu import mode
from ...patch.live import decorate
from ..options import read_options
from ..saves import divert_saves
from ..serving import note_progress, serve
from .evidence import SETTINGS, CompileCall

# Compiles a model with these options in place of the program's own.
Repeat = Callable[[Any, Mapping[str, Any]], Any]
# A cached engine proves nothing, and a trial must not touch the program's caches or call its hooks.
_SWITCHED_OFF = {
    "cache_built_engines": False,
    "reuse_cached_engines": False,
    "graph_hooks": (),
}


class Interceptor:
    """A graph hook that does nothing when called. Creating it intercepts the compile calls."""

    read_only = True
    uses_code = False

    def __init__(self) -> None:
        self._settings = read_options(json.loads(os.environ[SETTINGS]))
        self._lock, self._numbers = threading.RLock(), itertools.count()
        convert = _compiler.convert_exported_program_to_serialized_trt_engine
        for function in (_compiler.compile, convert):
            decorate(function, self._export_path)
        decorate(backends.aot_torch_tensorrt_aten_backend, self._backend)
        decorate(convert_module, _with_progress)

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        pass

    def _export_path(self, function: Callable[..., Any]) -> Callable[..., Any]:
        parameters = inspect.signature(function).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}

        def held(exported_program: Any, *args: Any, **kwargs: Any) -> Any:
            is_program = isinstance(exported_program, torch.export.ExportedProgram)
            if in_hook() or not is_program:
                return function(exported_program, *args, **kwargs)
            given = {**kwargs, **self._settings}

            def repeat(program: Any, options: Mapping[str, Any]) -> Any:
                return function(program, *args, **{**given, **options})

            settings = {name: given.get(name, d) for name, d in defaults.items()}
            call = _describe(exported_program.graph, settings, None)
            call = dataclasses.replace(call, number=next(self._numbers))
            options = self._serve(call, exported_program, repeat)
            if options is None:
                raise RuntimeError("debugtrt fix found no options that compile this.")
            if options:
                divert_saves("fix compiled the model with other options")
            return self._go_on(call, exported_program, repeat, options)

        return held

    def _backend(self, function: Callable[..., Any]) -> Callable[..., Any]:
        fields = dataclasses.fields(CompilationSettings)

        def held(gm: GraphModule, sample_inputs: Any, **kwargs: Any) -> Any:
            if in_hook():
                return function(gm, sample_inputs, **kwargs)
            given = {**(kwargs.get("options", kwargs) or {}), **self._settings}

            def repeat(graph: GraphModule, options: Mapping[str, Any]) -> Any:
                return function(graph, sample_inputs, options={**given, **options})

            settings = {f.name: given.get(f.name, f.default) for f in fields}
            settings.pop("require_full_compilation", None)  # the backend ignores it
            call = _describe(gm.graph, settings, repr(given))
            call = dataclasses.replace(call, number=next(self._numbers))
            options = self._serve(call, gm, repeat)
            if options is None:
                return gm  # PyTorch runs the graph, which takes the program to the next one
            return self._go_on(call, gm, repeat, options)

        return held

    def _go_on(
        self, call: CompileCall, model: Any, repeat: Repeat, options: Mapping[str, Any]
    ) -> Any:
        """Compile for real, so the program can go on. Its first bad call starts another search."""
        spare, is_first = _copy_of(model), True

        def search_again(found: Finding, wrong: Call | None = None) -> None:
            nonlocal is_first
            if is_first and found.is_fault:
                is_first = False
                said = " ".join(filter(None, (found.message, found.way_round)))
                again = dataclasses.replace(
                    call, bad_call=said, repeats_the_call=bool(wrong)
                )
                self._serve(again, spare, repeat, wrong)

        def note_error(found: Finding) -> None:
            if found.kind in ("call_refused", "call_failed"):
                search_again(found)

        with hooks(_VerifyCalls(search_again), ExplainCalls()):
            compiled = repeat(model, _as_keywords(options))
        if isinstance(compiled, GraphModule) and (watch := CallWatch.find(compiled)):
            watch.listeners.append(note_error)
        return compiled

    def _serve(
        self, call: CompileCall, model: Any, repeat: Repeat, wrong: Call | None = None
    ) -> Any:
        """Run trials until told to go on. Returns the options to go on with.

        If `wrong` is given, each build is also tested with that call.
        """
        # CUDA does not survive a fork.
        fork = mode.active is not None and hasattr(os, "fork")

        def work(request: tuple[Mapping[str, Any], bool]) -> None:
            options, build = request
            fixed = {**_SWITCHED_OFF, "dryrun": not build}
            keywords = _as_keywords(options)
            keywords |= {k: v for k, v in fixed.items() if k in call.settings}
            verify = Verify(collect=True, calls=wrong is not None)
            checks = verify, CheckWithoutPreview(collect=True)
            with (
                nullcontext(model) if fork else _borrowed(model) as own,
                torch.random.fork_rng(devices=[]),
                hooks(checks if build else check_converters),
            ):
                compiled = repeat(own, keywords)
                if build and wrong is not None:
                    given = (wrong.args, wrong.kwargs)
                    args, kwargs = tree_map_only(torch.Tensor, torch.clone, given)
                    compiled(*args, **kwargs)

        with self._lock:
            return serve(call, work, fork)


class _VerifyCalls(Verify):
    def __init__(self, found: Callable[[Finding, Call | None], None]) -> None:
        super().__init__(collect=True, calls=True)
        self._found = found

    def _note_call(self, found: Finding, call: Call | None) -> None:
        self._found(found, call)


def _with_progress(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Count each build as progress, so that Verify's many builds in one stage are not a hang."""

    def converting(*args: Any, **kwargs: Any) -> Any:
        note_progress()
        return convert(*args, **kwargs)

    return converting


def _as_keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as plain data, made into what the compiler takes."""
    keywords = {k: set(v) if isinstance(v, list) else v for k, v in options.items()}
    if name := options.get("autocast_low_precision_type"):
        keywords["autocast_low_precision_type"] = getattr(torch, name.split(".")[-1])
    return keywords


@contextmanager
def _borrowed(model: Any) -> Iterator[Any]:
    """A copy for one trial. `offload_module_to_cpu` moves its weights, so they are put back."""
    devices = [(weight, weight.device) for weight in model.parameters()]
    try:
        yield _copy_of(model)
    finally:
        for weight, device in devices:
            if weight.device != device:
                weight.data = weight.data.to(device)


def _copy_of(model: Any) -> Any:
    """Copy the model, since lowering edits its graph. The copy shares the weights."""
    if isinstance(model, torch.export.ExportedProgram):
        program = copy.copy(model)
        program._graph_module = _copy_of(model.graph_module)
        program._graph_signature = copy.deepcopy(model.graph_signature)
        return program
    shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}
    twin = copy.deepcopy(model, shared)
    for node, original in zip(twin.graph.nodes, model.graph.nodes, strict=True):
        node.name = original.name  # copying renames one that is called `input`
    twin.recompile()
    return twin


def _describe(
    graph: torch.fx.Graph, settings: Mapping[str, Any], backend: str | None
) -> CompileCall:
    features = set()
    for node in graph.nodes:
        if node.op == "call_function" and "attention" in str(node.target):
            features.add("attention")
        for tensor in tensors_in(value_of(node)):
            if tensor.dtype is torch.float64:
                features.add("float64")
            elif tensor.is_complex():
                features.add("complex")
    frames = [f for f in traceback.extract_stack() if not f.filename.startswith("<")]
    package = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
    own = [
        f"{os.path.basename(frame.filename)}:{frame.lineno}"
        for frame in frames
        if not (is_library_file(frame.filename) or frame.filename.startswith(package))
    ]
    plain = {name: _plain(value) for name, value in settings.items()}
    return CompileCall(own[-1] if own else None, backend, plain, frozenset(features))


def _plain(value: Any) -> Any:
    if isinstance(value, (set, frozenset, list, tuple)):
        return sorted(map(origin.op_name, value))
    if value is dataclasses.MISSING or value is None:
        return None
    return value if isinstance(value, (bool, int, float)) else str(value)
