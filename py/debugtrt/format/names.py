"""What the names of the partitioners' submodules say."""


def is_segment(name: str) -> bool:
    """Whether a partitioner made the submodule at this path, for TensorRT or PyTorch."""
    return "_run_on_" in name.rpartition(".")[2]


def is_engine(name: str) -> bool:
    """Whether the submodule at this path is, or is to become, a TensorRT engine."""
    return "_run_on_acc" in name.rpartition(".")[2]
