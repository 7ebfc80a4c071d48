import math
from contextlib import closing

from debugtrt.launch.trials import Trials

PROBES = """
import os, torch

def process(progress):
    return os.getpid()

def lose_the_gpu(progress):
    def lost():
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, lost
    return os.getpid()
"""


def test_a_worker_is_kept_until_its_gpu_is_lost(tmp_path, monkeypatch):
    (tmp_path / "probes.py").write_text(PROBES)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    import probes

    with closing(Trials((), tmp_path, math.inf)) as trials:
        steps = probes.process, probes.lose_the_gpu, probes.process
        first, second, third = (trials.run(step, 60) for step in steps)
    assert first == second != third and isinstance(third, int)
