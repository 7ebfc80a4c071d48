"""What each type of layer computes: one function each, after TensorRT's `NvInfer.h`."""

from . import (  # noqa: F401  (each enters its functions in the table)
    attention,
    indexing,
    movement,
    pointwise,
    quantization,
    reduction,
    sampling,
    sources,
    windows,
)
from .table import LAYERS, apply_layer, check_stated, why_opaque

__all__ = ["LAYERS", "apply_layer", "check_stated", "why_opaque"]
