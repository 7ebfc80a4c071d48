import shutil
from pathlib import Path

import pytest


@pytest.fixture
def sample(tmp_path):
    """A copy of the format 1 sample: a compile that succeeded, then one that failed."""
    return shutil.copytree(
        Path(__file__).parents[1] / "samples/format_1", tmp_path / "sample"
    )
