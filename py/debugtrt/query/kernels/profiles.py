"""Read timings: from `enable_profiling`, `trtexec --exportProfile` or `debugtrt.profile`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...format.checking import require
from ...format.kernels import KernelList, KernelRow, from_layer_information
from ...format.records import MAX_LINE_BYTES
from ..model import RecordingError

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
#: The key by which a file of `debugtrt.profile` is known. Its value is the version.
OWN_PROFILE = "debugtrt_profile"

# Upstream's C++ runtime adds these suffixes to an engine's name. Older releases misspell
# "execution".
_TRACE = re.compile(r"_engine_exec(?:ut|tu)ion_profile\.trace$")
_LAYER_INFORMATION = "_layer_information.json"
_ENGINE_NAME = re.compile(r"_run_on_acc_\d+")
_EXPECTED = (
    "Give what enable_profiling, trtexec --exportProfile or debugtrt.profile wrote."
)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


@dataclass(frozen=True)
class Timings:
    """The kernels of one engine, or the ops of one PyTorch segment, in order."""

    file: str
    engine: str | None  # the engine's name, if the file or its name reveals it
    rows: list[KernelRow]
    ms: list[float] = field(repr=False)
    per_call: bool = True  # if not, summed over an unknown number of calls
    runs_in: str = "tensorrt"


def read_profiles(paths: Paths) -> list[Timings]:
    """Each path is a file of timings or of layer information, or a folder of traces."""
    given = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    files = dict.fromkeys(file for path in given for file in _files(Path(path)))
    timings: list[Timings] = []
    described: dict[Path, KernelList] = {}
    for file in files:
        found = _read(file)
        if isinstance(found, KernelList):
            described[file] = found
            continue
        beside = file.with_name(_TRACE.sub(_LAYER_INFORMATION, file.name))
        layers = _read(beside) if beside != file and beside.is_file() else None
        if isinstance(layers, KernelList):
            found = [_with_metadata(each, layers) for each in found]
        timings += found
    if not timings:
        raise RecordingError(
            f"{', '.join(map(str, files)) or 'The profile'} holds no times. {_EXPECTED}"
        )
    for file, layers in described.items():
        timings = _describe(timings, layers, file)
    if len({each.per_call for each in timings}) > 1:
        raise RecordingError(
            "Some of these profiles give the time of one call, and some the sum of all "
            'calls. Profile every engine with profile_format="trex".'
        )
    return timings


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    traces = sorted(file for file in path.iterdir() if _TRACE.search(file.name))
    if not traces:
        raise RecordingError(
            f"{path} holds no *_engine_execution_profile.trace. Only the C++ runtime "
            "writes those, when an engine is called after enable_profiling. Give a file, "
            "or use debugtrt.profile."
        )
    return traces


def _read(file: Path) -> list[Timings] | KernelList:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_LINE_BYTES + 1)
    except OSError as error:
        raise RecordingError(
            f"Can't read {file}: {error.strerror}. {_EXPECTED}"
        ) from None
    if len(content) > MAX_LINE_BYTES:
        raise RecordingError(f"{file} is too large to be a profile. {_EXPECTED}")
    try:
        # Not strict: TensorRT writes the separators in metadata as they are.
        data = json.loads(content, strict=False)
    except (ValueError, RecursionError) as error:
        raise RecordingError(f"{file} is not JSON ({error}). {_EXPECTED}") from None
    try:
        if type(data) is list:
            return [parse_trace(file.name, data)]
        if OWN_PROFILE in data:
            return list(_own(file.name, data))
        return from_layer_information(data)
    except _MALFORMED:
        raise RecordingError(
            f"{file} holds no times of an engine's kernels. {_EXPECTED}"
        ) from None


def parse_trace(file: str, entries: list[Any], calls: int | None = None) -> Timings:
    """Parse any of the three trace formats that are a list with an entry for each kernel."""
    if "count" in entries[0]:  # trtexec's format starts with the number of calls
        calls, entries = entries[0]["count"], entries[1:]
    first = entries[0]
    names = [entry["name"] for entry in entries]
    require(all(type(name) is str for name in names))
    rows = [KernelRow(name, None, "") for name in names]
    engine = _ENGINE_NAME.search(f"{first.get('pid')} {file}")
    if "dur" in first:
        # The other traces that upstream writes beside this one time the CPU.
        require(first["pid"].endswith(" Engine Execution"))
        ms = [_time(entry["dur"]) / 1000 for entry in entries]
        return Timings(file, engine and engine[0], rows, ms, per_call=False)
    if calls is None:
        # `averageMs` is for one launch, and a kernel in a loop or a branch is not launched once
        # per call. The first kernel is in neither, so its launches count the calls.
        counts = (e["timeMs"] / e["averageMs"] for e in entries if e["averageMs"])
        calls = round(next(counts, 1))
    ms = [_time(entry["timeMs"] / calls) for entry in entries]
    return Timings(file, engine and engine[0], rows, ms)


def _time(value: Any) -> float:
    require(type(value) in (int, float) and 0 <= value < 1e15)
    return float(value)


def _own(file: str, data: dict[str, Any]) -> Iterator[Timings]:
    require(data[OWN_PROFILE] == 1)
    for part in data["timings"]:
        rows = KernelList.from_dict({**vars(KernelList()), **part}).rows
        ms = list(map(_time, part["ms"]))
        require(len(ms) == len(rows) and type(part["engine"]) is str)
        require(part["runs_in"] in ("tensorrt", "torch"))
        yield Timings(file, part["engine"], rows, ms, runs_in=part["runs_in"])


def _with_metadata(timings: Timings, layers: KernelList) -> Timings:
    known = {row.name: row for row in layers.rows}
    return replace(timings, rows=[known.get(row.name, row) for row in timings.rows])


def _describe(timings: list[Timings], layers: KernelList, file: Path) -> list[Timings]:
    """Add the metadata in `layers` to the timings of the one engine that it describes."""
    names = {row.name for row in layers.rows}
    fitting = [t for t in timings if all(row.name in names for row in t.rows)]
    if named := _ENGINE_NAME.search(file.name):
        fitting = [t for t in fitting if t.engine in (None, named[0])]
    if len(fitting) != 1:
        raise RecordingError(
            f"The layer information in {file} fits {len(fitting) or 'none'} of the "
            "profiles given. Give it with the profile of the same engine, and no other."
        )
    return [_with_metadata(t, layers) if t is fitting[0] else t for t in timings]
