"""What debugtrt adds to the hook interface. Importing this module adds it."""

from __future__ import annotations

import importlib

from torch.fx import GraphModule

from .core.hooks import GraphHookInfo


def _network(gm: GraphModule, info: GraphHookInfo) -> object:
    return importlib.import_module("debugtrt.network.hook").network_of(gm, info)


GraphHookInfo.add_attribute("network", _network)
