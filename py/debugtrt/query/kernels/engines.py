"""A recording's engines, and which nodes a kernel holds, by its metadata or by its name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ...format.from_core import SourceLine, layer_metadata
from ...format.kernels import KernelList, KernelRow
from ...format.nodes import RecordedNode
from ..model import Compile, RecordedStage

# A kernel with this in its name holds a whole region, but names only its first and last layer.
_REGION = "{ForeignNode["


class KernelPart(NamedTuple):
    """A node in a kernel. None is unknown."""

    id: int | None
    node: str
    op: str | None
    module: str | None
    source: SourceLine | None

    def to_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "source": self.source and str(self.source)}


def parts_in(metadata: str) -> list[KernelPart]:
    """The nodes as the metadata states them, for when there is no recording to look them up in."""
    return list(map(_as_stated, layer_metadata.decode(metadata)))


def _as_stated(origin: layer_metadata.LayerOrigin) -> KernelPart:
    file, _, line = (origin.source or "").rpartition(":")
    known = line.isascii() and line.isdigit() and len(line) < 10
    source = SourceLine(file, int(line), "") if known else None
    return KernelPart(None, origin.node, None, origin.module, source)


@dataclass(frozen=True)
class RecordedEngine:
    """An engine that was built or only planned, or a segment that PyTorch runs."""

    compile: Compile
    stage: RecordedStage
    name: str

    @cached_property
    def kernels(self) -> KernelList:
        listed = self.stage.kernels
        if listed is None:
            return KernelList(not_available=self._why_not_listed())
        # The cache key covers ops and shapes but no names, so a cached engine may carry another
        # model's names.
        if self.stage.cached and any(map(self.is_foreign, listed.rows)):
            return KernelList(
                not_available="the engine came from the cache, and names the modules of "
                "the model that built it; compile with reuse_cached_engines=False"
            )
        return listed

    def _why_not_listed(self) -> str:
        if not self.stage.is_complete:
            return "the build failed; `debugtrt why` says why"
        if self.stage.phase == "conversion":
            return "not recorded; record the compile again with this debugtrt"
        if any(row[:2] == ["dryrun", "False"] for row in self.compile.settings):
            return "this compile did not build the engine"
        return "a dry run builds no engine"

    @cached_property
    def _nodes(self) -> dict[str, list[RecordedNode]]:
        """The engine's nodes by name.

        Each branch of a torch.cond can have a node of the same name.
        """
        found: dict[str, list[RecordedNode]] = {}
        paths = [self.stage.graph_path]
        for path in paths:
            for node in self.compile.graph(self.stage, path):
                found.setdefault(node.name, []).append(node)
                inner = self.stage.graph_called_by(node, path)
                if inner is not None and inner not in paths:
                    paths.append(inner)
        return found

    @cached_property
    def _layers(self) -> dict[str, int]:
        return {layer.name: layer.node for layer in self.stage.layers}

    def parts(self, row: KernelRow) -> list[KernelPart]:
        """The kernel's nodes, from its metadata or, failing that, from the layers in its name."""
        if origins := layer_metadata.decode(row.metadata):
            return [self._look_up(origin) for origin in origins]
        named = [] if _REGION in row.name else nodes_named(row.name, self._layers)
        return [_part(self.compile.node(node, self.stage.index)) for node in named]

    def converted(self) -> list[KernelPart]:
        """The nodes that were given layers."""
        ids = dict.fromkeys(self._layers.values())
        return [_part(self.compile.node(node, self.stage.index)) for node in ids]

    def is_foreign(self, row: KernelRow) -> bool:
        """Whether the kernel names a node or a layer that this engine does not have."""
        if origins := layer_metadata.decode(row.metadata):
            return not all(map(self._candidates, origins))
        if not self._layers or not quotes_a_layer(row.name):
            return False
        return not nodes_named(row.name, self._layers)

    def _candidates(self, origin: layer_metadata.LayerOrigin) -> list[RecordedNode]:
        # Lines are not compared: an edit above shifts them, and changes no kernel.
        named = self._nodes.get(origin.node, [])
        return [
            node
            for node in named
            if None in (origin.module, node.module) or origin.module == node.module
        ]

    def _look_up(self, origin: layer_metadata.LayerOrigin) -> KernelPart:
        found = self._candidates(origin)
        if len(found) > 1:
            found = [node for node in found if str(node.source) == origin.source]
        if len(found) != 1:
            return _as_stated(origin)
        # A node in a branch may have no module. Its layers then carry the torch.cond's module.
        part = _part(found[0])
        return part._replace(module=origin.module) if part.module is None else part


def _part(node: RecordedNode) -> KernelPart:
    op = node.target.removeprefix("torch.ops.") if node.op != "get_attr" else node.op
    return KernelPart(node.id, node.name, op, node.module, node.source)


def engines_of(compile_: Compile) -> Iterator[RecordedEngine]:
    latest: dict[str, RecordedStage] = {}
    for stage in compile_.stages:
        planned = stage.phase == "submodule" and stage.runs_in == "tensorrt"
        built = stage.kernels is not None or stage.layers or stage.cached
        before = latest.get(stage.graph_path)
        if planned or built or (stage.error and before):
            latest[stage.graph_path] = stage
    for path, stage in latest.items():
        yield RecordedEngine(compile_, stage, path or "engine")


# A loaded engine adds the kernel's position to the name in its plan, and may add a hash.
_ADDED_ON_LOAD = re.compile(r"(?:_0x[0-9a-f]{32})?(?:_myl\d+_\d+)?$")
# Names that TensorRT makes up, such as __fc6421, are numbered anew in every build.
_SERIAL = re.compile(r"(?<=__[a-z]{2})\d+|(?<=__[a-z]{3})\d+")
_LAYER_NAME = re.compile(r"\[\w+\]-\[[^\[\]]+\]-\[[^\[\]]*\]")
_GOES_ON = re.compile(r"[\w#]|-\[")


def _stem(name: str) -> str:
    return _SERIAL.sub("", _ADDED_ON_LOAD.sub("", name, count=1))


def pair_kernels(timed: Sequence[str], listed: Sequence[str]) -> dict[int, int]:
    """Map the index of each kernel in `timed` to its index in `listed`, where that is certain.

    A plan gives many kernels the same name. Such kernels are paired in order, provided that
    both sides have equally many, and that the two orders agree throughout.
    """
    stems = [list(map(_stem, names)) for names in (timed, listed)]
    ours, theirs = map(Counter, stems)
    left, right = (
        [place for place, stem in enumerate(side) if ours[stem] == theirs[stem]]
        for side in stems
    )
    if [stems[0][place] for place in left] == [stems[1][place] for place in right]:
        return dict(zip(left, right, strict=True))
    # Other builds can have the same made-up name for another kernel, so only a name that
    # quotes a layer is evidence here.
    places = {stems[1][place]: place for place in right}
    return {
        place: places[stem]
        for place, stem in enumerate(stems[0])
        if ours[stem] == theirs[stem] == 1 and quotes_a_layer(stem)
    }


def quotes_a_layer(name: str) -> bool:
    """Whether `name` holds a layer's name as Torch-TensorRT's converters form them."""
    return _LAYER_NAME.search(name) is not None


def nodes_named(name: str, layers: Mapping[str, int]) -> list[int]:
    """The nodes whose layers are quoted in full in the kernel name `name`, as in "conv + relu"."""
    name = _ADDED_ON_LOAD.sub("", name, count=1)
    if name in layers:
        return [layers[name]]
    found = {}
    # The longest first, because a cast's name quotes the layer that it follows.
    for layer in sorted((x for x in layers if x in name), key=len, reverse=True):
        for hit in re.finditer(rf"(?<![\w./]){re.escape(layer)}", name):
            if layer and not _GOES_ON.match(name, hit.end()):
                found[hit.start()] = layers[layer]
                name = name[: hit.start()] + " " * len(layer) + name[hit.end() :]
    return list(dict.fromkeys(found[place] for place in sorted(found)))
