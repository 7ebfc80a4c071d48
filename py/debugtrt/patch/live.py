"""Apply the patch to the running process, by swapping the code of upstream's functions.

Functions keep their identity, so it does not matter who imported them by value. The new
code carries the original file's name and line numbers, so tracebacks stay right.
"""

from __future__ import annotations
import __future__

import ast
import functools
import importlib
import inspect
import itertools
import sys
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from .declarations import AddConstant, AddField, AddParameter, AddToMethod
from .edits import Decorate, SourceEdit
from .fork_modules import FORK_PACKAGE
from .rewrite import PatchError, Rewrite, module_name
from .source import Line, SourceFile, last_line
from .table import DEFAULTS

_CORE = "debugtrt.core"
_MISSING = object()
_TRAMPOLINES = itertools.count()


def apply(rewrite: Rewrite) -> ExitStack:
    """Apply all of `rewrite` or none of it. Closing the result undoes it."""
    rewrite.check()
    edits: defaultdict[str, list[tuple[str, SourceEdit]]] = defaultdict(list)
    for fit in rewrite.applied():
        edits[fit.place.file].append((fit.place.qualname, fit.edit))
    imports = rewrite.imports()

    with ExitStack() as undo:
        name = FORK_PACKAGE
        try:
            # _defaults.py goes first, because the other files use its new constants.
            for path in sorted(edits, key=lambda path: path != DEFAULTS.file):
                name = module_name(path)
                module = _Module(rewrite.sources[path], undo)
                module.patch(edits[path], imports.get(path, {}))
        except Exception as error:
            raise PatchError(
                f"Could not patch {name} of Torch-TensorRT {rewrite.version}: "
                f"{error!r}. Nothing was changed. Run `debugtrt doctor`."
            ) from error
        return undo.pop_all()


def _imported(name: str, home: str) -> object:
    if home == ".":
        return importlib.import_module(f"{_CORE}.{name}")
    return getattr(importlib.import_module(home, _CORE), name)


def decorate(
    function: Any, decorator: Callable[[Any], Any], undo: ExitStack | None = None
) -> None:
    """Make `function` itself, wherever it is referred to, act as `decorator(function)`."""
    undo = undo or ExitStack()
    code = function.__code__
    bare = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    # The defaults are shared and not copied, because Debugger writes to them.
    bare.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(bare, function)
    del vars(bare)["__wrapped__"]
    vars(bare).update(vars(function))  # with what `function` wraps, if anything

    decorated = decorator(bare)
    if decorated is bare:  # the decorator only marks the function
        for name, value in vars(bare).items():
            set_attribute(function, name, value, undo)
        return
    # A function's code can be swapped but not its closure, so it calls through a global.
    key = f"_decorated_{next(_TRAMPOLINES)}"
    # The new code must name as many free variables as that closure has cells.
    cells = ", ".join(f"cell_{name}" for name in code.co_freevars)
    inner = f"lambda *args, **kwargs: {key}(*args, **kwargs) if True else [{cells}]"
    call = ast.parse(f"lambda {cells}: {inner}", mode="eval")
    for node in ast.walk(call):
        _place(node, code.co_firstlineno, code.co_firstlineno)
    trampoline = _code_in(_code_in(compile(call, code.co_filename, "eval")))
    # In a fork, the function that warns is under a decorator from another module.
    home = getattr(inspect.unwrap(function), "__globals__", function.__globals__)
    is_upstreams = home["__name__"].startswith("torch_tensorrt.")
    if is_upstreams and home.get("warnings") is warnings:
        seen = SimpleNamespace(**{**vars(warnings), "warn": _warn_past_decorators})
        _put(home, "warnings", seen, undo)
    _put(function.__globals__, key, decorated, undo)
    set_attribute(function, "__wrapped__", bare, undo)
    set_attribute(function, "__code__", trampoline.replace(co_name=code.co_name), undo)


def _code_in(code: CodeType) -> CodeType:
    return next(const for const in code.co_consts if isinstance(const, CodeType))


def _is_trampoline(code: CodeType) -> bool:
    return any(name.startswith("_decorated_") for name in code.co_names)


def _warn_past_decorators(
    message: Any, category: Any = None, stacklevel: int = 1, **more: Any
) -> None:
    """`warnings.warn`, except that `stacklevel` does not count the frames that we add."""
    levels = [
        level
        for level, (frame, _) in enumerate(traceback.walk_stack(sys._getframe(1)), 2)
        if not frame.f_globals.get("__name__", "").startswith("debugtrt.")
        and not _is_trampoline(frame.f_code)
    ]
    warnings.warn(message, category, levels[: max(stacklevel, 1)][-1], **more)


class _Module:
    def __init__(self, source: SourceFile, undo: ExitStack) -> None:
        self.names = vars(importlib.import_module(module_name(source.path)))
        self.file = self.names["__file__"]
        self.source = source
        self.undo = undo
        postponed = self.names.get("annotations") is __future__.annotations
        self.flags = __future__.annotations.compiler_flag if postponed else 0

    def patch(
        self, edits: list[tuple[str, SourceEdit]], imports: dict[str, str]
    ) -> None:
        for name, home in imports.items():
            value = _imported(name, home)
            if home.startswith(".") and self.names.get(name, value) is not value:
                raise NameError(f"{name} is in use")
            if name not in self.names:
                _put(self.names, name, value, self.undo)

        by_place: defaultdict[str, list[SourceEdit]] = defaultdict(list)
        for qualname, edit in edits:
            by_place[qualname].append(edit)
        for edit in by_place.pop("", ()):
            assert isinstance(edit, AddConstant)
            self._add_constant(edit)
        for qualname, own in by_place.items():
            if any(isinstance(edit, AddField) for edit in own):
                self._add_fields(qualname, own)
            else:
                self._swap(qualname, own)

    def _add_constant(self, edit: AddConstant) -> None:
        defined: dict[str, Any] = {}
        exec(edit.code, self.names, defined)
        defined.pop("__annotations__", None)
        for name, value in defined.items():
            _put(self.names, name, value, self.undo)

    def _add_fields(self, name: str, edits: list[SourceEdit]) -> None:
        """Define the edited dataclass afresh, and move what changed to the live one."""
        defined: dict[str, Any] = {}
        exec(self._compile(name), self.names, defined)
        live, twin = self.names[name], defined[name]
        moved = ["__init__", "__doc__", "__dataclass_fields__", "__match_args__"]
        moved += [
            "__annotations__",
            *(
                e.name
                for e in edits
                if isinstance(e, (AddField, AddToMethod)) and e.name in vars(twin)
            ),
        ]
        for attribute in dict.fromkeys(moved):
            set_attribute(live, attribute, getattr(twin, attribute), self.undo)

    def _swap(self, qualname: str, edits: list[SourceEdit]) -> None:
        function = self._live_function(qualname)
        code = self._compile(qualname)
        for name in qualname.split("."):
            code = next(
                c
                for c in code.co_consts
                if isinstance(c, CodeType) and c.co_name == name
            )
        set_attribute(function, "__code__", code, self.undo)

        for edit in edits:
            if isinstance(edit, AddParameter):
                default = eval(edit.default, self.names)
                if code.co_kwonlyargcount:
                    _put(function.__kwdefaults__, edit.name, default, self.undo)
                else:
                    defaults = (*function.__defaults__, default)
                    set_attribute(function, "__defaults__", defaults, self.undo)
                _put(function.__annotations__, edit.name, edit.annotation, self.undo)
                for documented in {function, self.names.get(qualname, function)}:
                    set_attribute(documented, "__doc__", code.co_consts[0], self.undo)
        for edit in edits:
            if isinstance(edit, Decorate):
                decorate(function, eval(edit.decorator, self.names), self.undo)

    def _live_function(self, qualname: str) -> Any:
        """The function that upstream defined, under whatever wraps it now."""
        first, _, method = qualname.partition(".")
        candidates = [vars(self.names[first])[method] if method else self.names[first]]
        for candidate in candidates:
            code: Any = getattr(candidate, "__code__", None)
            place = (code.co_name, code.co_filename) if code else None
            # A trampoline has the name and the file of the function that it stands for.
            if place == (method or first, self.file) and not _is_trampoline(code):
                return candidate
            cells = getattr(candidate, "__closure__", None) or ()
            inner = [cell.cell_contents for cell in cells]
            inner += [getattr(candidate, key, None) for key in ("func", "__wrapped__")]
            candidates += [f for f in inner if callable(f) and f not in candidates]
        raise LookupError(f"something else has replaced {qualname}")

    def _compile(self, qualname: str) -> CodeType:
        """The edited definition, as a module of its own with the original positions."""
        node = self.source.body(qualname).node
        assert not isinstance(node, ast.Module)
        first = min(part.lineno for part in (node, *node.decorator_list))
        lines = list(self.source.render(first, last_line(node)))
        if "." in qualname:  # inside its class, or `super()` would not work
            lines.insert(0, Line(f"class {qualname.partition('.')[0]}:", first, None))
        tree = ast.parse("\n".join(line.text for line in lines))
        _move(tree.body, lines)
        code: CodeType = compile(tree, self.file, "exec", self.flags, dont_inherit=True)
        return code


def _move(statements: list[ast.stmt], lines: list[Line]) -> None:
    parts: list[Any] = [statements]
    for part in parts:  # several times faster than ast.walk
        if type(part) is list:
            parts += part
        elif isinstance(part, ast.AST):
            fields = vars(part)
            parts += [fields[name] for name in part._fields if name in fields]
            if "lineno" not in fields:
                continue
            start, end = lines[fields["lineno"] - 1], lines[fields["end_lineno"] - 1]
            if start.shift is None or end.shift is None:
                _place(part, start.origin, end.origin)
            else:
                fields["lineno"], fields["end_lineno"] = start.origin, end.origin
                fields["col_offset"] -= start.shift
                fields["end_col_offset"] -= end.shift


def _place(node: Any, first: int, last: int) -> None:
    """Give `node` lines but no columns, so that a traceback underlines no unrelated text."""
    if hasattr(node, "lineno"):
        node.lineno, node.end_lineno = first, last
        node.col_offset = node.end_col_offset = -1


def _put(names: dict[str, Any], key: str, value: Any, undo: ExitStack) -> None:
    if key in names:
        undo.callback(names.__setitem__, key, names[key])
    else:
        undo.callback(names.pop, key, None)
    names[key] = value


def set_attribute(owner: Any, name: str, value: Any, undo: ExitStack) -> None:
    old = getattr(owner, name, _MISSING)
    if old is _MISSING:
        undo.callback(delattr, owner, name)
    else:
        undo.callback(setattr, owner, name, old)
    setattr(owner, name, value)
