"""Verify on models with buffers, random ops and outputs that share memory."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import debugtrt
from support import (
    DEVICE,
    PATHS,
    RELEASE,
    InBlock,
    by_export,
    by_torch_compile,
    export,
    extra_pass,
    line_of,
)
from verifying import (
    COSINE,
    by_kind,
    caught,
    ramp,
    retargeting,
    verified,
)

# isort: split
import torch_tensorrt

aten = torch.ops.aten


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.ones(4))

    def forward(self, x):
        self.seen.add_(x.exp().sum(0))
        return x.sin() + self.seen


@pytest.mark.parametrize("functional_form", [False, True])
def test_mutated_buffers(functional_form):
    def compiled(verify):
        model = Counter()
        program = export(model, [ramp(3, 4)])
        program = program.run_decompositions({}) if functional_form else program
        inputs = program.example_inputs[0]
        torch_tensorrt.dynamo.compile(
            program, inputs, graph_hooks=[verify], min_block_size=1
        )
        assert model.seen.tolist() == [1] * 4
        return by_kind(verify)

    kinds = compiled(debugtrt.Verify(collect=True))
    kinds.pop("warning", None)  # from 2.14 the result is a tuple
    (lost,) = kinds.pop("lost_write")  # every release loses the update
    assert "the buffer seen" in lost["message"] and not kinds
    if RELEASE < (2, 14):
        assert lost["stage"] == "remove_num_users_is_0_nodes"
    with extra_pass(COSINE):
        (found,) = compiled(debugtrt.Verify(collect=True))["mismatch"]
    assert found["stage"] == "faulty"


def test_an_input_with_a_buffers_prefix_is_still_called_an_input():
    class Caching(nn.Module):
        def forward(self, b_cache):
            b_cache.add_(1)
            return b_cache.sin()

    def drop_writes(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=aten.copy_.default):
            node.replace_all_uses_with(node.args[1])
            gm.graph.erase_node(node)
        gm.recompile()
        return gm

    verify = debugtrt.Verify(collect=True)
    with extra_pass(drop_writes):
        by_export(Caching(), [ramp(4)], graph_hooks=[verify])
    (lost,) = by_kind(verify)["lost_write"]
    assert "writes to the input b_cache" in lost["message"]


def test_wrong_update_of_a_buffer_is_a_mismatch():
    class Tally(Counter):
        def forward(self, x):
            self.seen.add_(x.sin().sum(0))
            return x.exp()

    with extra_pass(COSINE, index=0):
        error = caught(Tally(), ramp(3, 4))
    assert (
        "changed the update of" in str(error) and error.finding["node"] == "cos_default"
    )


def noisy(x):
    dropped = functional.dropout(x, 0.5, training=True)
    return dropped + torch.rand_like(x) + torch.randn(3, 4, device=x.device), x.sin()


@pytest.mark.parametrize("path", PATHS)
def test_random_ops_are_no_alarm_and_hide_no_fault(path, stand_in):
    assert "mismatch" not in verified(noisy, ramp(3, 4), path=path)
    with extra_pass(COSINE):
        assert "output 1" in str(caught(noisy, ramp(3, 4), path=path))


def test_other_random_draws_are_not_checked():
    with extra_pass(retargeting(aten.rand.default, aten.randn.default), index=0):
        kinds = verified(lambda x: x + torch.rand(3, 4, device=x.device), ramp(3, 4))
    assert list(kinds) == ["not_checked"]
    assert "random numbers" in kinds["not_checked"][0]["message"]


def test_leaves_inputs_buffers_and_random_state_alone():
    class Restless(Counter):
        def forward(self, x):
            x.mul_(2)
            return super().forward(x) + torch.rand_like(x)

    def after_compile(*hooks):
        model = Restless()
        program = export(model, [ramp(3, 4)])
        x = ramp(3, 4).to(DEVICE)
        torch.manual_seed(1)
        torch_tensorrt.dynamo.compile(program, [x], graph_hooks=hooks, dryrun=True)
        return x, model.seen, torch.rand(4), torch.rand(4, device=DEVICE)

    verify = debugtrt.Verify(collect=True)
    torch.testing.assert_close(after_compile(verify), after_compile(), rtol=0, atol=0)
    assert verify.findings[-1]["graphs"] >= 2


def test_output_folded_into_a_shared_constant():
    def fresh(x):
        blank = torch.zeros(4, device=x.device)
        return x.sin(), blank

    if RELEASE >= (2, 15):  # a later pass copies it
        assert not verified(fresh, ramp(3, 4))
        return
    found = caught(fresh, ramp(3, 4)).finding
    assert (found["kind"], found["stage"]) == ("alias", "constant_fold")
    assert found["source"] == line_of(fresh, "zeros")


def test_output_that_becomes_its_input(stand_in):
    def both(x, y):
        copied = x.clone()
        return copied, y.sin()

    x, y = ramp(3).to(DEVICE), ramp(4)
    assert not verified(lambda x, y: (x, y.sin()), x, y)
    verify = debugtrt.Verify(collect=True)
    copied, _ = by_torch_compile(InBlock(both), [x, y], graph_hooks=[verify])

    aliases = by_kind(verify).get("alias", [])
    assert len(aliases) == (copied.data_ptr() == x.data_ptr())
    assert aliases or RELEASE != (2, 13)
    for found in aliases:
        assert found["stage"] == "remove_input_alias_fixing_clones"
        assert found["source"] == line_of(both, "clone")
        assert "share memory with input" in found["message"]
