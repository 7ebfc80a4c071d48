"""Why a layer has no value.

Neither error is a RuntimeError, TypeError or AssertionError, because the torch.compile backend
catches those and runs the model eagerly.
"""

from __future__ import annotations

from .records import NetworkLayer


class LayerError(Exception):
    """A layer's function raises this with the reason, and the evaluation adds the layer."""

    def __init__(self, reason: str, layer: NetworkLayer | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.layer = layer

    def __str__(self) -> str:
        if self.layer is None:
            return self.reason
        return f"{self.layer.type} layer {self.layer.name}: {self.reason}"


class UndefinedResult(LayerError):
    """TensorRT would refuse this, or leaves the result open: the network is at fault."""


class CannotEvaluate(LayerError):
    """debugtrt can't compute the result. That does not mean that the network is wrong."""
