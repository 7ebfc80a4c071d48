"""Load a `.pt2` that was saved on a GPU, where there is none."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch._export.serde import serialize
from torch.export.pt2_archive import _package


@contextmanager
def every_gpu_as(here: str) -> Iterator[None]:
    """Let `torch.export.load`, which has no `map_location`, put `cuda` tensors `here`.

    Devices are named in the weights, in the nodes' values and arguments, and in the
    pickled example inputs.
    """
    read_device = serialize.deserialize_device
    restore: Any = torch.serialization.default_restore_location

    def device(saved: Any) -> torch.device:
        return torch.device(here) if saved.type == "cuda" else read_device(saved)

    def storage(data: Any, location: str) -> Any:
        return restore(data, here if location.startswith("cuda") else location)

    with (
        mock.patch.object(serialize, "deserialize_device", device),
        mock.patch.object(_package, "deserialize_device", device, create=True),
        mock.patch.object(torch.serialization, "default_restore_location", storage),
    ):
        yield
