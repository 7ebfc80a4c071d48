"""With no GPU, the tests and the programs that they start run on the software GPU."""

import logging
import os

import pytest

import debugtrt  # noqa: F401  (attaches when a test imports torch_tensorrt)
from debugtrt.nogpu.machine import torch_has_gpu

os.environ["DEBUGTRT_STAND_IN"] = "1"
# A handler on this logger makes torch describe every tensor that it traces, and pytest
# would add its own.
logging.getLogger("torch.__trace").addHandler = lambda handler: None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch_has_gpu():
        pytest.skip("needs a real GPU")
    if item.get_closest_marker("nogpu") and torch_has_gpu():
        pytest.skip("checks the no-GPU mode, which is off where there is a GPU")
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA build of torch")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the networks of saved engines out of the user's cache, but not the models."""
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    os.environ.setdefault("HF_HOME", os.path.join(usual, "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def stand_in():
    """Start torch.compile afresh, for a test that calls what it compiles."""
    import torch

    torch._dynamo.reset()
    yield
    torch._dynamo.reset()
