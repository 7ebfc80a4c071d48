import functools
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional

from debugtrt.graphs.execution import StopRun, execute
from debugtrt.graphs.frozen import freeze

aten = torch.ops.aten


def frozen(model, *inputs):
    return freeze(torch.export.export(model, inputs).module())


class Chain(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(3, 3))

    def forward(self, x):
        return (x @ self.weight.t()).sin().cos().exp()


def test_weights_are_shared_and_no_value_outlives_its_last_use():
    model, x, seen, alive = Chain(), torch.ones(2, 3), {}, {}

    def note(ran):
        seen[ran.key] = weakref.ref(ran.value), ran.value.data_ptr()
        alive[ran.key] = [
            key for key, (value, _) in seen.items() if value() is not None
        ]

    (output,) = execute(frozen(model, x), [x], on_value=note).outputs
    assert torch.equal(output, model(x))
    assert seen["t"][1] == model.weight.data_ptr()
    assert alive["exp"] == ["cos", "exp"]


@pytest.mark.parametrize(
    "trace", [frozen, lambda model, x: freeze(torch.fx.symbolic_trace(model))]
)
def test_a_write_through_a_view_reaches_only_a_copy(trace):
    class Decaying(Chain):
        def forward(self, x):
            x.add_(1)
            self.weight.t()[0].mul_(3)
            return x @ self.weight

    model, x = Decaying().requires_grad_(False), torch.ones(1, 3)
    run = execute(trace(model, x.clone()), [x])
    assert run.outputs[0].tolist() == [[18, 6, 6]]
    assert sorted(run.writes) == ["constant weight", "input x"]
    assert model.weight.sum() == 9 and x.sum() == 3


def test_a_callback_can_stop_the_run():
    keys = []

    def until_sin(ran):
        keys.append(ran.key)
        if ran.key == "sin":
            raise StopRun

    x = torch.ones(2, 3)
    assert execute(frozen(Chain(), x), [x], on_value=until_sin).error is None
    assert keys == ["t", "matmul", "sin"]


def test_tf32_and_its_like_are_off_during_a_run_and_back_after_it(request):
    backends = torch.backends
    switches = backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv
    for switch, lossy in zip(switches, ("tf32", "tf32", "bf16"), strict=True):
        usual = switch.fp32_precision
        request.addfinalizer(
            functools.partial(setattr, switch, "fp32_precision", usual)
        )
        switch.fp32_precision = lossy
    during = []
    model, x = nn.Conv2d(16, 16, 3), torch.randn(2, 16, 32, 32)
    run = execute(
        frozen(model, x),
        [x],
        on_value=lambda _: during.extend(s.fp32_precision for s in switches),
    )
    exact = functional.conv2d(x.double(), model.weight.double(), model.bias.double())
    torch.testing.assert_close(run.outputs[0], exact.float())
    assert during == ["ieee"] * 3
    assert [switch.fp32_precision for switch in switches] == ["tf32", "tf32", "bf16"]
