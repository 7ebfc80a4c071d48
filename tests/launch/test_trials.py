import math

from debugtrt.launch.reduce.attempt import start_worker

PROBES = """
import torch

def nothing():
    pass

def lose_the_gpu():
    def lost():
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, lost
"""


def test_a_worker_is_kept_until_its_gpu_is_lost(tmp_path, monkeypatch):
    (tmp_path / "probes.py").write_text(PROBES)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    import probes

    with start_worker((), tmp_path, math.inf) as trials:
        steps = probes.nothing, probes.lose_the_gpu, probes.nothing
        seen = [(trials.run(step, 60).death, trials.starts) for step in steps]
    assert seen == [(None, 1), (None, 1), (None, 2)]
