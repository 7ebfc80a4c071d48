"""What a kernel's name tells: which kernel of a list it is, and which layers it holds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

# A loaded engine adds the kernel's position to the name in its plan, and may add a hash.
_ADDED_ON_LOAD = re.compile(r"(?:_0x[0-9a-f]{32})?(?:_myl\d+_\d+)?$")
# Names that TensorRT makes up, such as __fc6421, are numbered anew in every build.
_SERIAL = re.compile(r"(?<=__[a-z]{2})\d+|(?<=__[a-z]{3})\d+")
_LAYER_NAME = re.compile(r"\[\w+\]-\[[^\[\]]+\]-\[[^\[\]]*\]")
_GOES_ON = re.compile(r"[\w#]|-\[")


def _stem(name: str) -> str:
    return _SERIAL.sub("", _ADDED_ON_LOAD.sub("", name, count=1))


def pair_kernels(timed: Sequence[str], listed: Sequence[str]) -> dict[int, int]:
    """For each place in `timed` whose kernel can be told, its place in `listed`.

    A plan gives many kernels one name. Those are paired in order, provided that both
    sides have as many of them, and that the two orders agree throughout.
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
    """The nodes of those `layers` that `name` quotes whole, as in "conv + relu"."""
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
