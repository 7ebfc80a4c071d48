"""What the user asked for, where export and Torch-TensorRT keep no trace of it.

`attach/` notes these as the program runs, on the objects that later reach a hook.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

_DRAWN, _LEAST_SIZES = "_drawn_for_a_spec", "_least_sizes_asked_for"


def note_drawn(tensor: torch.Tensor) -> torch.Tensor:
    """Mark the tensor that an `Input` spec made for itself."""
    vars(tensor)[_DRAWN] = True
    return tensor


def is_drawn(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and _DRAWN in vars(value)


def note_dynamic_shapes(shape_env: Any, dynamic_shapes: Any) -> None:
    """Note the lower bounds that the user asked for, which export does not keep.

    Export gives `x[:20]` the same range for `Dim.DYNAMIC(min=2)` as for `min=20`.
    """
    least = (getattr(dim, "min", None) for dim in tree_leaves(dynamic_shapes))
    vars(shape_env)[_LEAST_SIZES] = {size for size in least if isinstance(size, int)}


def least_sizes_asked_for(shape_env: Any) -> set[int]:
    sizes: set[int] = vars(shape_env).get(_LEAST_SIZES, set())
    return sizes
