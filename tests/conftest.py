import functools

import pytest

import debugtrt  # noqa: F401  (attaches when a test imports torch_tensorrt)


@functools.cache
def _has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("needs a CUDA device to load and run engines")
    if item.get_closest_marker("nogpu") and _has_gpu():
        pytest.skip("checks the no-GPU mode, which is off where there is a GPU")


@pytest.fixture
def stand_in(monkeypatch):
    """Let compiled modules be called with no GPU, and start torch.compile afresh."""
    import torch

    monkeypatch.setenv("DEBUGTRT_STAND_IN", "1")
    torch._dynamo.reset()
    yield
    torch._dynamo.reset()
