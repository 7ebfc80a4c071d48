"""Which `Program` belongs to a plan, in this process and in a later one.

A plan is TensorRT's serialized engine. debugtrt never changes one, so that it loads on a
GPU. The program is found by the plan's hash: in memory while something refers to it, and
in a folder of the user's cache from the moment that the plan is saved.

A refittable engine can't be built without a driver. A short text stands in for its plan. TensorRT
would never load that text as an engine, and debugtrt refuses to save it as one.
"""

from __future__ import annotations

import functools
import hashlib
import os
import secrets
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch

from ..format.announce import announce
from ..network.evaluation import plain_torch
from . import files
from .mode import STAND_IN, NoGpuError, stand_in_wanted
from .programs import Program

_NO_PLAN = (
    b"This is no TensorRT plan: a refittable engine can't be built without a GPU. "
)
_FORMAT = 1  # of the files in the cache
_in_memory: weakref.WeakValueDictionary[str, Program] = weakref.WeakValueDictionary()
_held: ContextVar[list[Program]] = ContextVar("held_programs")
_refusals: ContextVar[list[NoGpuError]] = ContextVar("refused_plans")


class Plan(bytes):
    """A plan that keeps its program alive, for a module that loads its engine late."""

    program: Program

    def __deepcopy__(self, memo: dict[int, Any]) -> Plan:
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        before_saving(self)
        return bytes, (bytes(memoryview(self)),)


def with_its_program(plan: bytes) -> Plan:
    held = Plan(plan)
    held.program = program_of(plan)
    return held


def remember(plan: bytes, program: Program) -> None:
    _in_memory[_digest(plan)] = program
    _held.get([]).append(program)


@contextmanager
def holding_programs() -> Iterator[None]:
    """Keep the block's new programs alive, for code that passes their plans as bare bytes."""
    token = _held.set([])
    try:
        yield
    finally:
        _held.reset(token)


@contextmanager
def raising_refusals() -> Iterator[None]:
    """If the block swallows a plan's refusal and then fails, raise the refusal instead."""
    refusals: list[NoGpuError] = []
    token = _refusals.set(refusals)
    try:
        yield
    except Exception:
        if refusals:
            raise refusals[0] from None
        raise
    finally:
        _refusals.reset(token)


def placeholder_for(program: Program) -> bytes:
    """What stands for the plan of a refittable engine."""
    files.keep_overwritten_files(_NO_PLAN)
    plan = _NO_PLAN + secrets.token_hex(16).encode()
    remember(plan, program)
    return plan


def program_of(plan: bytes) -> Program:
    digest = _digest(plan)
    program = _in_memory.get(digest)
    if program is None:
        try:
            program = _in_memory[digest] = _load(_file_for(digest))
        except NoGpuError as refusal:
            _refusals.get([]).append(refusal)
            raise
    return program


def before_saving(plan: bytes) -> None:
    """Refuse to save a placeholder plan. For a real plan, write its program to the cache."""
    if plan.startswith(_NO_PLAN):
        files.restore_open_files()
        raise NoGpuError(
            "This engine can't be saved: it is to be refittable, and TensorRT builds such "
            "an engine only on a GPU. No file was changed. Save it on a machine with a "
            "GPU, or compile with immutable_weights=True."
        )
    keep(plan)


def keep(plan: bytes) -> None:
    """Write the plan's program to the cache. If that fails, the plan still works on a GPU."""
    digest = _digest(plan)
    program, file = _in_memory.get(digest), _file_for(digest)
    if program is None or file.exists():
        return
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch, plain_torch():
            draft = Path(scratch, "network")
            with draft.open("xb") as stream:
                torch.save(program.data, stream)
            draft.replace(file)
    except (OSError, RuntimeError) as error:
        announce(
            "debugtrt: the saved engine will run on a GPU, but not on the software GPU of "
            f"another process: its network can't be written to {file.parent} ({error})."
        )
    else:
        _say_where(file.parent)


@functools.cache
def _say_where(folder: Path) -> None:
    announce(
        f"debugtrt: each saved engine's network, with its weights, is kept in {folder}, so "
        "that the software GPU can run it again. A GPU does not need that folder."
    )


def _load(file: Path) -> Program:
    if not stand_in_wanted():
        raise NoGpuError(
            f"There is no GPU to load this engine on. Set {STAND_IN}=1, or use `debugtrt "
            "run`, for a software GPU."
        )
    if not file.exists():
        raise NoGpuError(
            "The software GPU can't run this engine: it runs an engine's network, and "
            f"{file.parent} has none for this plan. The engine was built elsewhere, or that "
            "folder was emptied. Compile and save the model again here, or load it on a "
            "machine with a GPU."
        )
    try:
        with plain_torch():
            return Program(torch.load(file, weights_only=True))
    except Exception as error:
        raise NoGpuError(
            f"The software GPU can't read this engine's network from {file}. Delete that "
            "file, then compile and save the model again."
        ) from error


def _digest(plan: bytes) -> str:
    return hashlib.sha256(plan).hexdigest()


def _file_for(digest: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "debugtrt", f"networks-{_FORMAT}", digest)
