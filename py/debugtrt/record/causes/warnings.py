"""TensorRT's warnings that mean a broken engine, though the build succeeds."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torch.fx import GraphModule

from ...format.findings import Finding
from ...graphs.hook_api import GraphHookInfo, nodes_by_name
from ...graphs.node_facts import about_node, about_stage

_INCONSISTENT = re.compile(
    r"Profile k(MIN|OPT|MAX) values are not self-consistent\. *(.*)", re.S
)
_SIZES = {"MIN": "smallest", "OPT": "optimal", "MAX": "largest"}
# The parts of a message that TensorRT adds for its own developers.
_INNARDS = re.compile(r" Dimensions are \(.*?\)\.| In \S+ at /.*", re.S)


def broken_engine_findings(gm: GraphModule, info: GraphHookInfo) -> Iterator[Finding]:
    for _, text in dict.fromkeys(info.messages):
        found = _INCONSISTENT.search(text)
        if found is None:
            continue
        named = (
            (len(layer.name), layer.name, key)
            for key, layers in (info.layers or {}).items()
            for layer in layers
            if layer.name in text
        )
        _, layer, key = max(named, default=(0, "", ""))
        node = nodes_by_name(gm).get(key)
        at = about_stage(info) | about_node(node)
        subject = f"engine {info.name}" if node is None else at
        shapes = (getattr(spec, "shape", None) for spec in info.inputs)
        profile = f"{found[1].lower()}_shape"
        sizes = ", ".join(str(tuple(s[profile])) for s in shapes if isinstance(s, dict))
        said = _INNARDS.sub("", found[2].removeprefix(f"{layer}: "))
        message = (
            f"TensorRT warns that {subject} is invalid at the {_SIZES[found[1]]} size "
            f"of its engine's inputs, {sizes}: {said} The engine can't run at that size, "
            "so narrow the range, or check that the model itself takes it."
        )
        facts = {"layers": [layer] if layer else []}
        yield Finding("broken_engine", message, place=at, facts=facts)
