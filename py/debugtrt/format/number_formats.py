"""ModelOpt's quantize ops, and the formats that they round to. Needs no torch."""

from __future__ import annotations

from typing import NamedTuple

# For each op, the argument positions of its range and of the first of its two bit counts.
QUANTIZE_OPS = {
    "tensorrt.quantize_op.default": (1, 2),
    "tensorrt.dynamic_block_quantize_op.default": (2, 3),
}
# The width in bits of each precision that a kernel or a quantizer can have.
BITS = {
    **dict.fromkeys(("NVFP4", "INT4"), 4),
    **dict.fromkeys(("FP8", "INT8", "uint8", "bool"), 8),
    **dict.fromkeys(("float16", "bfloat16"), 16),
    **dict.fromkeys(("float32", "int32"), 32),
    "int64": 64,
}


class NumberFormat(NamedTuple):
    bits: int
    exponent_bits: int

    def __str__(self) -> str:
        if not self.exponent_bits:
            return f"INT{self.bits}"
        usual = {(8, 4): "FP8", (4, 2): "NVFP4"}
        mantissa = self.bits - self.exponent_bits - 1
        return usual.get(self, f"E{self.exponent_bits}M{mantissa}")
