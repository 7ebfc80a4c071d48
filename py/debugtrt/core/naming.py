"""How submodules, and the nodes inside nested graphs, are named. Needs no torch."""

from __future__ import annotations


def is_segment(name: str) -> bool:
    """Whether a partitioner made the submodule at this path, for TensorRT or PyTorch."""
    return "_run_on_" in name.rpartition(".")[2]


def is_engine(name: str) -> bool:
    """Whether the submodule at this path is, or is to become, a TensorRT engine."""
    return "_run_on_acc" in name.rpartition(".")[2]


def branch_key(path: str, name: str) -> str:
    """A node's key: its name, or `path/name` inside the nested graph at `path`."""
    return f"{path}/{name}" if path else name
