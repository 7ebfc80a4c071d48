"""In the program's process: hold each compile call, and repeat it with other options."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import faulthandler
import gc
import inspect
import json
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Client
from typing import Any

import torch
from torch.fx import GraphModule
from torch_tensorrt.dynamo import CompilationSettings, _compiler
from torch_tensorrt.dynamo.backend import backends

from ...graphs.analysis import tensors_in
from ...graphs.hook_api import GraphHookInfo, in_hook, is_library_file, origin, value_of
from ...nogpu import mode
from ...patch.live import decorate
from ..options import read_options
from ..saves import divert_saves
from .evidence import ADDRESS, CompileCall, TrialResult
from .trial import as_keywords, run_trial

# Compiles a model with these options in place of the program's own.
Repeat = Callable[[Any, Mapping[str, Any]], Any]


class Interceptor:
    """The launcher makes one of these as a graph hook. Making it is all that it is for."""

    read_only = True
    uses_code = False

    def __init__(self) -> None:
        self._address, self._key, settings = json.loads(os.environ[ADDRESS])
        self._settings = read_options(settings)
        self._lock = threading.RLock()
        convert = _compiler.convert_exported_program_to_serialized_trt_engine
        for function in (_compiler.compile, convert):
            decorate(function, self._export_path)
        decorate(backends.aot_torch_tensorrt_aten_backend, self._backend)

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
            options = self._serve(call, exported_program, repeat)
            if options is None:
                raise RuntimeError("debugtrt fix found no options that compile this.")
            if options:
                divert_saves("fix compiled the model with other options")
            # A real compile, since the program may go on to call what it gets.
            return repeat(exported_program, as_keywords(options))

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
            self._serve(_describe(gm.graph, settings, repr(given)), gm, repeat)
            return gm  # PyTorch runs the graph, which takes the program to the next one

        return held

    def _serve(self, call: CompileCall, model: Any, repeat: Repeat) -> Any:
        """Run trials until told to go on. Returns the options to go on with."""
        try:
            with self._lock, Client(self._address, authkey=self._key.encode()) as link:
                link.send(call)
                while True:
                    kind, options, *more = link.recv()
                    if kind == "resume":
                        return options
                    request = (link, repeat, call, options, *more)
                    link.send(("ended", _isolated(model, request)))
        except (EOFError, OSError, KeyboardInterrupt):  # the search is over
            os._exit(1)


def _isolated(model: Any, request: tuple[Any, ...]) -> int:
    """Run a trial so that it leaves `model` as it is. Returns its process's status."""
    sys.stdout.flush()
    sys.stderr.flush()
    if mode.active is None or not hasattr(os, "fork"):  # CUDA does not survive a fork
        _answer(_copy_of(model), *request)
        gc.collect()  # its engines hold GPU memory
        return 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about idle threads
        child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        torch.set_num_threads(1)  # OpenMP would wait for threads that were not forked
        gc.freeze()  # upstream collects after each engine, which would copy every page
        _answer(model, *request)
        os._exit(0)
    finally:
        os._exit(1)


def _answer(
    model: Any,
    link: Any,
    repeat: Repeat,
    call: CompileCall,
    options: Mapping[str, Any],
    build: bool,
    patience: float,
) -> None:
    def progress(phase: str, stage: str, known: TrialResult) -> None:
        link.send(("stage", (phase, stage, known)))
        # Should the search be killed during a hang, this process ends by itself.
        seconds = min(2 * patience + 10, 1e6)
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)

    link.send(("began", os.getpid()))
    try:
        with _silence(), torch.random.fork_rng(devices=[]):
            result = run_trial(
                lambda keywords: repeat(model, keywords), call, options, build, progress
            )
    finally:
        faulthandler.cancel_dump_traceback_later()
    link.send(("result", result))


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Most trials fail loudly, and TensorRT writes straight to the descriptors."""
    saved = {number: os.dup(number) for number in (1, 2)}
    with open(os.devnull, "w") as nowhere:
        try:
            for number in saved:
                os.dup2(nowhere.fileno(), number)
            yield
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            for number, original in saved.items():
                os.dup2(original, number)
                os.close(original)


def _copy_of(model: Any) -> Any:
    """Lowering edits the graph that it is given. The copy shares the weights."""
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
