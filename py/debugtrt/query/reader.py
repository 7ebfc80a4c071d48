"""Read the files of a recording. They are data: nothing in them is run or unpickled."""

from __future__ import annotations

import dataclasses
import json
import os
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..format.from_core import PartitionReport
from .model import (
    SLOT,
    Compile,
    Failure,
    Layer,
    Link,
    Node,
    RecordingError,
    Source,
    Stage,
)
from .recording import Recording

__all__ = ["FORMAT", "RecordingError", "load", "read_compile"]

FORMAT = 1
MAX_FILE_BYTES = 1 << 30
MAX_LINE_BYTES = 256 << 20
MAX_DEPTH = 32  # of a finding; the other fields have fixed shapes


def load(directory: str | os.PathLike[str]) -> Recording:
    """Open the recording in `directory`, or one compile's file.

    Raises:
        RecordingError: It is missing, empty, corrupt, or of a newer format.
    """
    path = Path(directory)
    try:
        if not path.exists():
            raise RecordingError(
                f"{path} does not exist. Make a recording with `debugtrt run -o DIR`."
            )
        files = sorted(path.glob("*.jsonl")) if path.is_dir() else [path]
        # A process that was killed at once leaves an empty file. macOS adds ._ files.
        files = [f for f in files if f.stat().st_size and not f.name.startswith("._")]
    except OSError as error:
        raise RecordingError(f"Can't read {path}: {error.strerror}.") from None
    if not files:
        raise RecordingError(
            f"{path} holds no recorded compile. Give the folder that `debugtrt run -o` "
            "or `Recorder` wrote to."
        )
    compiles = sorted(map(read_compile, files), key=lambda compile_: compile_.started)
    for number, compile_ in enumerate(compiles):
        compile_.number = number
    return Recording(path, compiles)


def read_compile(file: Path) -> Compile:
    reader = None
    number = 0
    try:
        for number, line in enumerate(_lines(file), 1):  # noqa: B007
            try:
                record = json.loads(line)
            except ValueError:
                if line.isspace() or (reader and not line.endswith(b"\n")):
                    continue  # the writer died in the middle of its last line
                raise
            if reader is None:
                reader = _Reader(file, record)
            else:
                reader.add(record)
    except OSError as error:
        raise RecordingError(f"Can't read {file}: {error.strerror}.") from None
    except RecursionError:
        raise RecordingError(
            f"{file} is nested too deeply at line {number} (the limit is {MAX_DEPTH} "
            "levels). Record the compile again."
        ) from None
    except (ValueError, TypeError, LookupError, AttributeError):
        reader = None
    if reader is None:
        what = (
            "is corrupt" if number > 1 else "is cut short, or is no debugtrt recording,"
        )
        raise RecordingError(
            f"{file} {what} at line {number}. Record the compile again."
        )
    return reader.compile


def _lines(file: Path) -> Iterator[bytes]:
    too_large = RecordingError(
        f"{file} is too large: the limits are {MAX_FILE_BYTES >> 20} MiB a file and "
        f"{MAX_LINE_BYTES >> 20} MiB a line. Check that it is a recording."
    )
    if file.stat().st_size > MAX_FILE_BYTES:
        raise too_large
    with file.open("rb") as stream:
        while line := stream.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                raise too_large
            yield line


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _check(value: Any, kind: Any, depth: int = 0) -> None:
    """Raise ValueError unless `value` is what the annotation `kind` says."""
    if depth > MAX_DEPTH:
        raise RecursionError
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # always `X | None`
        if value is not None:
            _check(value, parts[0], depth)
    elif kind is Any:
        inner = value.values() if isinstance(value, dict) else value
        for item in inner if isinstance(value, (dict, list)) else ():
            _check(item, Any, depth + 1)
    elif origin in (list, dict):
        _require(type(value) is origin)
        for item in value.values() if origin is dict else value:
            _check(item, parts[-1], depth + 1)
    elif dataclasses.is_dataclass(kind):
        _check_fields(value, vars(value))
    else:
        _require(type(value) is kind or (kind is float and type(value) is int))


_HINTS: dict[type, dict[str, Any]] = {}


def _check_fields(instance: Any, names: Any) -> None:
    kind = type(instance)
    if kind not in _HINTS:
        _HINTS[kind] = typing.get_type_hints(kind)
    for name in names:
        _check(getattr(instance, name), _HINTS[kind][name])


class _Reader:
    def __init__(self, file: Path, header: dict[str, Any]) -> None:
        _require(header["type"] == "compile" and type(header["format"]) is int)
        if header["format"] > FORMAT:
            raise RecordingError(
                f"{file} has format {header['format']}, and this debugtrt reads up to "
                f"{FORMAT}. Upgrade debugtrt."
            )
        names = ("started", "rank", "versions", "gpu", "settings")
        self.compile = Compile(file, **{name: header[name] for name in names})
        _check_fields(self.compile, names)
        for setting in self.compile.settings:
            _require(list(map(type, setting)) == [str, str, bool])
        self._strings: dict[int | None, Any] = {None: None}
        self._sources: dict[int | None, Source | None] = {None: None}

    def add(self, record: dict[str, Any]) -> None:
        compile_ = self.compile
        names = ["index", "phase", "name", "graph_path"]
        if record["type"] != "begin":
            _require(record["type"] == "stage")
            names += ["changed", "elapsed", "runs_in", "skipped"]
            names += ["messages", "findings"]
            names += ["cached"] if "cached" in record else []
        stage = Stage(**{name: record[name] for name in names})
        _check_fields(stage, names)
        _require(stage.index == len(compile_.stages) and 0 <= stage.elapsed < 1e9)
        _require(all(len(message) == 2 for message in stage.messages))
        if record["type"] == "begin":
            compile_.running = stage
            return

        stage.graphs = compile_.stages[-1].graphs if compile_.stages else {}
        if "graphs" in record:
            self._add_nodes(record, stage)
            self._add_graphs(record, stage)
        for row in record.get("layers", ()):
            layer = Layer(*row)
            _check_fields(layer, layer._fields[1:])
            stage.layers.append(layer)
            self._require_nodes([layer.node])
        if "report" in record:
            compile_.report = PartitionReport.from_dict(record["report"])
            _check(compile_.report, PartitionReport)
        if "error" in record:
            error = stage.error = Failure(**record["error"])
            _check(error, Failure)
            self._require_nodes(
                [n for n in (error.node, error.tripped) if n is not None]
            )
        compile_.stages.append(stage)
        compile_.running = None

    def _require_nodes(self, ids: list[int]) -> None:
        _check_numbers(ids)
        _require(not ids or max(ids) < len(self.compile.history))

    def _add_nodes(self, record: dict[str, Any], stage: Stage) -> None:
        strings, sources, history = self._strings, self._sources, self.compile.history
        for text in record["strings"]:
            _require(type(text) is str)
            strings[len(strings) - 1] = text
        for file, line, text in record["sources"]:
            _require((type(file), type(line), type(text)) == (str, int, str))
            sources[len(sources) - 1] = Source(file, line, text)

        earlier = len(history)
        used: list[int] = []
        for row in record["nodes"]:
            number, name, op, target, args, inputs, value, module, source = row
            call = (strings[op], strings[target], strings[args], inputs)
            facts = (strings[value], strings[module], sources[source])
            node = Node(number, stage.index, name, *call, *facts)
            _require(
                type(name) is str and type(inputs) is list and None not in node[3:5]
            )
            _require(node.args.count(SLOT) == len(inputs))
            if number == len(history):
                history.append([node])
            else:
                history[number].append(node)
            used += inputs
            used.append(number)

        for number, how, parents in record["links"]:
            # A parent is older than its child, so lineage has no cycles.
            _require(type(how) is str and max(parents) < earlier <= number)
            self.compile.links[number] = Link(how, parents)
            used += [number, *parents]
        for old, new in record["replaced"]:
            self.compile.replaced[old] = new
            used += (old, new)
        self._require_nodes(used)

    def _add_graphs(self, record: dict[str, Any], stage: Stage) -> None:
        graphs = {**stage.graphs, **record["graphs"]}
        stage.graphs = {p: graphs[p] for p in sorted(graphs) if graphs[p] is not None}
        stage.kept = record["kept"]
        count = len(self.compile.history)
        for ranges in (*filter(None, record["graphs"].values()), *stage.kept.values()):
            _check_numbers(ranges)
            ends = map(sum, zip(ranges[::2], ranges[1::2], strict=True))
            _require(max(ends, default=0) <= count and sum(ranges[1::2]) <= count)
        _require(all(type(ranges) is list for ranges in stage.graphs.values()))


def _check_numbers(numbers: list[int]) -> None:
    _require(type(numbers) is list and set(map(type, numbers)) <= {int})
    _require(min(numbers, default=0) >= 0)
