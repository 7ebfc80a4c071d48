"""The interface of graph hooks: what they are told, and how they are registered.

A hook is called with the graph after each stage of a compile::

    def show(gm: torch.fx.GraphModule, info: GraphHookInfo) -> None:
        print(info.index, info.phase, info.name, len(gm.graph.nodes))

    torch_tensorrt.compile(model, inputs=[x], graph_hooks=[show])

Hooks must not edit the graph. A hook object may also have a method `before_stage(gm, info)`,
`runs_last = True` to be called after the others, and `read_only = True` to be spared the
check, after each call, that it made no edit.
"""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

from .scope import Slot

if TYPE_CHECKING:
    from .protocols import Context, Engine, Settings
    from .report import PartitionReport


class Phase(str, enum.Enum):
    INPUT = "input"
    PRE_LOWERING = "pre_lowering"
    DECOMPOSITION = "decomposition"
    POST_LOWERING = "post_lowering"
    PARTITION = "partition"
    SUBMODULE = "submodule"
    CONVERSION = "conversion"
    FINALIZE = "finalize"
    COMPILED = "compiled"

    def __str__(self) -> str:
        return self.value


class SignatureChange(str, enum.Enum):
    """How a stage rearranges the graph's inputs or outputs."""

    FUNCTIONALIZED = "functionalized"  # in-place updates become leading outputs
    AUTOGRAD = (
        "autograd"  # the same, and values saved for backward become trailing ones
    )
    UNLIFTED = "unlifted"  # weights stop being inputs, and updates being outputs
    SYMBOLS_REMOVED = "symbols_removed"  # symbolic sizes stop being inputs
    BUFFERS_LIFTED = "buffers_lifted"  # updated buffers become inputs and last outputs
    BUFFERS_INLINED = "buffers_inlined"  # those buffers stop being inputs
    UPDATES_HIDDEN = "updates_hidden"  # their updates stop being outputs
    COMPLEX_RESTORED = "complex_restored"  # pairs of reals are complex numbers again

    def __str__(self) -> str:
        return self.value


class GraphHookError(Exception):
    """A hook raised, or edited the graph.

    Deliberately no RuntimeError, TypeError or AssertionError: the torch.compile backend
    answers those by running the model eagerly.
    """


@dataclass(frozen=True)
class Layer:
    """A TensorRT layer. A shape is None where it is not known, and -1 is a dynamic size."""

    name: str
    type: str
    shapes: tuple[tuple[int, ...] | None, ...]
    dtypes: tuple[str, ...]


@dataclass(frozen=True)
class Deferred:
    """The value of a `GraphHookInfo` field, to be fetched each time it is read."""

    fetch: Callable[[], Any]


class _Deferrable:
    """A dataclass field that reads through a `Deferred`, so that a kept `info` need not
    compute what nobody asks for, nor keep alive what it refers to."""

    def __init__(self, default: Any) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = f"_{name}"

    def __get__(self, info: Any, owner: type | None = None) -> Any:
        if info is None:
            return self._default
        value = vars(info)[self._key]
        return value.fetch() if isinstance(value, Deferred) else value

    def __set__(self, info: Any, value: Any) -> None:
        vars(info)[self._key] = value


def _deferrable(default: Any) -> Any:
    return _Deferrable(default)


@dataclass(frozen=True, eq=False, repr=False)
class GraphHookInfo:
    """What a hook is told about a stage.

    Attributes:
        compile_id: Distinct for each compile, and for each graph after a graph break.
        index: 0, 1, 2 ... within the compile. Names repeat; this is the key.
        phase: The part of the compile that the stage belongs to.
        name: The name of the pass, step or submodule.
        graph_path: "" for the top graph, else the submodule or `torch.cond` branch.
        changed: Whether nodes, targets, arguments, shapes or dtypes changed.
        elapsed: Seconds in the stage, hooks not counted.
        runs_in: "tensorrt" or "torch" for submodules and conversions, else None.
        layers: After a conversion, each node's layers; None on a cache hit. After a failed
            one, the layers made until then. A branch's node is named `branch/node`.
        engine: The runtime module of the engine, for as long as something else holds it.
        report: On `partition` and `compiled`, the partition report, built when first read.
        inputs: The example inputs or `Input` specs of this graph.
        skipped: Whether the stage was switched off.
        error: The exception, if the stage failed. The graph is then as it stood.
        settings: The `CompilationSettings`.
        weights: While the graph is an exported program's, which takes its parameters,
            buffers and constants as placeholders: their tensors, by placeholder name.
        messages: TensorRT's warnings and errors during the stage, as (severity, text).
        findings: One list for the whole compile, to which a hook may append a dict of
            plain data for other hooks to read.
        is_pass: Whether the stage is a lowering pass.
        is_build: Whether the stage builds, finds or refits an engine.
        is_refit: Whether it refits one.
        changes_precision: Whether the stage is meant to change dtypes, as autocast is.
        changes_signature: How the stage may rearrange the inputs or outputs, or None.
        context: After a build, even a failed one, the `ConversionContext` of the complete
            network, with its weights. None on a cache hit, after a failed conversion,
            and once the hooks have returned.
    """

    compile_id: int
    index: int
    phase: Phase
    name: str
    graph_path: str = ""
    changed: bool = False
    elapsed: float = 0.0
    runs_in: str | None = None
    layers: Mapping[str, tuple[Layer, ...]] | None = None
    engine: Engine | None = _deferrable(None)
    report: PartitionReport | None = _deferrable(None)
    inputs: Sequence[Any] = _deferrable(())
    skipped: bool = False
    error: BaseException | None = None
    settings: Settings = _deferrable(None)
    weights: Mapping[str, Any] = _deferrable(Deferred(dict))
    messages: tuple[tuple[str, str], ...] = ()
    findings: list[dict[str, Any]] = field(default_factory=list)
    is_pass: bool = False
    is_build: bool = False
    is_refit: bool = False
    changes_precision: bool = False
    changes_signature: SignatureChange | None = None
    context: Context | None = _deferrable(None)
    # The graph, and the added attributes computed so far. Emptied after the hooks' call.
    _during_call: dict[str, Any] = field(default_factory=dict)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """One that `add_attribute` added."""

    @classmethod
    def add_attribute(cls, name: str, compute: GraphHook) -> None:
        """Make `info.name` give `compute(gm, info)` during a call, and None after it."""

        def read(info: GraphHookInfo) -> object:
            known = info._during_call
            if known and name not in known:
                known[name] = compute(known["gm"], info)
            return known.get(name)

        setattr(cls, name, property(read))

    def __repr__(self) -> str:
        shown = ("compile_id", "index", "name", "graph_path", "changed", "error")
        fields = ", ".join(f"{key}={getattr(self, key)!r}" for key in shown)
        return f"GraphHookInfo(phase={self.phase.value!r}, {fields})"


GraphHook = Callable[[torch.fx.GraphModule, GraphHookInfo], object]

AMBIENT_HOOKS: Slot[tuple[GraphHook, ...]] = Slot("ambient_hooks")
SKIPPED_PASSES: Slot[frozenset[str]] = Slot("skipped_passes")
# For a tool that runs a whole program: these reach the compiles of every thread.
PROCESS_HOOKS: list[GraphHook] = []
PROCESS_SKIPPED_PASSES: set[str] = set()


def name_of(function: Any) -> str:
    """The name of a hook or a pass, be it a function, a partial or an object."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def checked_hooks(given: Any) -> tuple[GraphHook, ...]:
    """`graph_hooks=` as a tuple. Raises TypeError for what can't be called as a hook."""
    if given is None:
        return ()
    several = isinstance(given, (list, tuple)) and not callable(given)
    hooks = tuple(given) if several else (given,)
    for hook in hooks:
        if inspect.isclass(hook):
            raise TypeError(
                f"graph_hooks got the class {hook.__name__}. Pass an instance of it."
            )
        if not callable(hook):
            raise TypeError(
                f"graph_hooks takes a function hook(gm, info) or a list of them, and got "
                f"{hook!r}, which is not callable."
            )
        _check_signature(hook, name_of(hook))
        if hasattr(hook, "before_stage"):
            _check_signature(hook.before_stage, f"{name_of(hook)}.before_stage")
    return hooks


def _check_signature(function: Any, name: str) -> None:
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError(
            f"Graph hook {name} is async or a generator, so calling it would do nothing. "
            "Make it a plain function."
        )
    try:
        signature = inspect.signature(function)
    except ValueError:  # a builtin that does not say
        return
    try:
        signature.bind(None, None)
    except TypeError:
        raise TypeError(
            f"Graph hook {name}{signature} can't be called with two arguments. "
            "Define it to take (gm, info)."
        ) from None


def check_front_end(module: Any, ir: str, options: Mapping[str, Any]) -> None:
    """Refuse bad hooks before the model is traced, and any on a front end that has none."""
    scripted = isinstance(module, (torch.jit.ScriptModule, torch.jit.ScriptFunction))
    legacy = scripted or ir in ("ts", "torchscript", "fx")
    if checked_hooks(options.get("graph_hooks")) and legacy:
        raise ValueError(
            "graph_hooks does not work with the TorchScript or FX front end. Pass an "
            'nn.Module or an ExportedProgram, with ir="dynamo" or ir="torch_compile".'
        )


@contextmanager
def using_hooks(*hooks: GraphHook | Sequence[GraphHook]) -> Iterator[None]:
    """Call `hooks` in every compile and refit that this thread starts inside the block."""
    added = [hook for given in hooks for hook in checked_hooks(given)]
    with AMBIENT_HOOKS.set_to((*(AMBIENT_HOOKS.get() or ()), *added)):
        yield


@contextmanager
def hooks_left_out(options: dict[str, Any]) -> Iterator[None]:
    """Take the hooks out of raw compile options while these are pickled."""
    hooks = options.pop("graph_hooks", None)
    try:
        yield
    finally:
        if hooks is not None:
            options["graph_hooks"] = hooks
