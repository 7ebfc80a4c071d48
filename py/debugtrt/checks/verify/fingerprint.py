"""Notice a weight whose values were altered, without keeping a copy of it."""

from __future__ import annotations

import zlib

import torch

_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# A prime, so that a transposed or flipped weight does not give the same sums.
_COLUMNS = 251


def fingerprint(tensor: torch.Tensor) -> tuple[object, ...]:
    """A checksum of the tensor's bits, summed by row and by column on the tensor's device.

    A version counter would be cheaper, but misses edits made through `.data`.
    """
    form = (tuple(tensor.shape), tensor.dtype)
    if tensor.is_meta or tensor.layout is not torch.strided:
        return form
    if not tensor.untyped_storage().nbytes():
        return form
    flat = tensor.detach().resolve_conj().resolve_neg().contiguous().view(-1)
    words = flat.view(_WORDS.get(flat.element_size(), torch.int64))
    whole = len(words) - len(words) % _COLUMNS
    table = words[:whole].view(-1, _COLUMNS)
    sums = [table.sum(axis, dtype=words.dtype) for axis in (0, 1)]
    return (
        *form,
        zlib.crc32(torch.cat([*sums, words[whole:]]).cpu().numpy().tobytes()),
    )
