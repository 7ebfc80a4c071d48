import copy
import gc
import io
import weakref

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import debugtrt
from support import (
    DEVICE,
    RELEASE,
    InBlock,
    after_converting,
    by_export,
    extra_pass,
    line_of,
    torch_tensorrt,
)

aten = torch.ops.aten
elementwise = torch_tensorrt.dynamo.conversion.impl.elementwise


def wrong_above(limit):
    """The converter of `abs` wraps round at `limit`."""
    return after_converting(aten.abs.default, elementwise.remainder, limit)


def distance(x):
    size = x.abs()
    return size * 2


def filled(value, *shape):
    return torch.full(shape or (3,), float(value), device=DEVICE)


def of(verify, kind):
    return [found for found in verify.findings if found["kind"] == kind]


def watched(model, *inputs, dynamic=None, **options):
    verify = debugtrt.Verify(**{"calls": True, "collect": True, **options})
    return by_export(model, inputs, dynamic, graph_hooks=[verify]), verify


def by_torch_compile(model, verify):
    torch._dynamo.reset()
    options = {"min_block_size": 1, "graph_hooks": [verify]}
    return torch.compile(model.to(DEVICE), backend="tensorrt", options=options)


@pytest.mark.parametrize("path", ["export", "torch_compile"])
def test_a_converter_that_is_wrong_on_a_later_call_is_named(path):
    def program(compiled):
        return [compiled(filled(value)) for value in (1, 2, 150, 3, 170)]

    with wrong_above(100), torch.no_grad():
        if path == "export":
            compiled, verify = watched(InBlock(distance), filled(1))
        else:
            verify = debugtrt.Verify(calls=True, collect=True)
            compiled = by_torch_compile(InBlock(distance), verify)
        results = program(compiled)

    assert [int(result[0]) for result in results] == [2, 4, 100, 6, 140]
    (found,) = of(verify, "call_mismatch")
    assert (found["call"], found["source"]) == (3, line_of(distance, "abs"))
    assert found["caller"].startswith(line_of(program, "return"))
    assert (
        "5 of 5 call(s), and 2 of them are wrong" in of(verify, "calls")[0]["message"]
    )


def test_a_pass_that_is_wrong_on_a_later_call_raises():
    def cap(gm, settings):
        (node,) = gm.graph.find_nodes(op="call_function", target=aten.abs.default)
        node.target, node.args = aten.clamp.default, (node.args[0], 0, 100)
        return gm

    with extra_pass(cap):
        compiled, _ = watched(InBlock(distance), filled(1), collect=False)
    compiled(filled(5))
    with pytest.raises(debugtrt.VerificationError) as raised:
        compiled(filled(-5))
    assert (raised.value.finding["stage"], raised.value.finding["call"]) == ("cap", 2)


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 5)

    def forward(self, pair, *, scale):
        hidden = pair["a"] - pair["b"] * scale
        return {"logits": self.head(hidden), "past": [hidden.sin(), hidden.abs()]}


def test_nested_and_keyword_inputs_and_the_names_of_outputs():
    model, verify = Nested().to(DEVICE), debugtrt.Verify(calls=True, collect=True)
    args = ({"a": filled(3, 2, 4), "b": filled(1, 2, 4)},)
    kwargs = {"scale": filled(2, 2, 4)}
    with wrong_above(100):
        compiled = torch_tensorrt.dynamo.compile(
            torch.export.export(model, args, kwargs),
            arg_inputs=args,
            kwarg_inputs=kwargs,
            min_block_size=1,
            graph_hooks=[verify],
        )
        compiled({"b": filled(7, 2, 4), "a": filled(1, 2, 4)}, scale=filled(3, 2, 4))
        assert not of(verify, "call_mismatch")
        compiled(args[0], scale=filled(500, 2, 4))
    assert "is wrong in past[1]:" in of(verify, "call_mismatch")[0]["message"]
    outputs = of(verify, "calls")[0]["outputs"]
    assert list(outputs) == ["logits", "past[0]", "past[1]"]
    agreeing = [output["top_choice_agrees"] for output in outputs.values()]
    assert agreeing == [1, None, None] and outputs["past[1]"]["worst_call"] == 2


@pytest.mark.parametrize("path", ["export", "torch_compile"])
def test_other_sizes_raise_no_alarm_and_change_no_random_state(path):
    if path == "torch_compile" and RELEASE < (2, 13):
        pytest.skip("earlier releases fail on a size that is an input of the graph")
    model = InBlock(lambda x: x.reshape(x.shape[0], 2, 2).softmax(1) * x.shape[0])
    inputs = [torch.rand(rows, 4, device=DEVICE) for rows in (4, 2, 7, 8)]
    if path == "export":
        compiled, verify = watched(model, inputs[0], dynamic=[{0: Dim("n", max=8)}])
    else:
        verify = debugtrt.Verify(calls=True, collect=True)
        compiled = by_torch_compile(model, verify)
        torch._dynamo.mark_dynamic(inputs[0], 0, min=2, max=8)
    compiled(inputs[0])
    state = torch.get_rng_state()
    for x in inputs[1:]:
        torch.testing.assert_close(compiled(x), model(x))
    assert torch.equal(state, torch.get_rng_state()) and not of(verify, "call_mismatch")
    assert sum(found["checked_calls"] for found in of(verify, "calls")) == 4


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, total):
        return (x + total + self.total).sin(), total + x


def test_state_that_the_caller_carries_is_followed():
    compiled, verify = watched(Counting(), filled(1), filled(0))
    total = filled(0)
    for step in range(4):
        _, total = compiled(filled(step), total)
    assert total[0] == 6 and of(verify, "calls")[0]["checked_calls"] == 4
    assert not of(verify, "call_mismatch")


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("cache", torch.zeros(1, 2, 8, 4))

    def forward(self, row, at):
        self.cache.index_copy_(2, at, row)
        return self.cache.sum(2)


@pytest.mark.skipif(
    DEVICE == "cpu" or RELEASE < (2, 14),
    reason="needs an engine that writes its own cache",
)
def test_a_cache_that_the_engine_writes_is_followed_and_written_once():
    def step(at):
        return filled(at + 1, 1, 2, 1, 4), torch.tensor([at], device=DEVICE)

    compiled, verify = watched(Cached(), *step(0))
    if of(verify, "lost_write"):
        pytest.skip("this release loses the write")
    assert [tree_leaves(compiled(*step(at)))[0].max() for at in range(4)] == [
        1,
        3,
        6,
        10,
    ]
    (summary,) = of(verify, "calls")
    assert summary["checked_calls"] == 4 and not of(verify, "call_mismatch")


def test_the_limit_and_weights_that_change_after_the_compile():
    compiled, verify = watched(nn.Linear(3, 3), filled(1), calls=2)
    for _ in range(5):
        compiled(filled(2))
    assert "checked 2 of 5" in of(verify, "calls")[0]["message"]

    model = nn.Linear(3, 3)
    compiled, verify = watched(model, filled(1))
    model.weight.data.add_(1)
    compiled(filled(2))
    assert not of(verify, "call_mismatch")
    assert "weights have changed" in verify.findings[-1]["message"]


def test_a_near_tie_is_no_fault():
    def pick(x):
        return (x.abs() * 3).argmax()

    nudge = torch.tensor([1, 1 + 1e-6, 1])
    with after_converting(aten.abs.default, elementwise.mul, nudge):
        compiled, verify = watched(InBlock(pick), torch.tensor([1.0, 2, 3]))
        assert compiled(filled(1)) == 1
    assert not of(verify, "call_mismatch")
    assert "Rounding tips a near tie" in verify.findings[-1]["message"]


def test_nothing_of_the_check_is_copied_saved_or_kept():
    compiled, verify = watched(InBlock(distance), filled(1))
    assert copy.deepcopy(compiled)(filled(2))[0] == 4
    assert b"debugtrt" not in repr(vars(compiled)).encode()
    if DEVICE == "cuda" and RELEASE >= (2, 13):
        saved = io.BytesIO()
        torch.export.save(torch.export.export(compiled, (filled(1),)), saved)
        assert b"debugtrt_calls" not in saved.getvalue()
    assert not of(verify, "calls")
    x = filled(3)
    compiled(x)
    left = weakref.ref(x), weakref.ref(compiled)
    del x
    compiled(filled(4))  # the runtime keeps its last inputs
    gc.collect()
    assert left[0]() is None
    del compiled
    gc.collect()
    assert left[1]() is None


def test_the_saved_call_fails_its_own_compile(tmp_path):
    file, model = (
        tmp_path / "call.pt2",
        nn.Sequential(nn.Linear(3, 3), InBlock(distance)),
    )
    with wrong_above(100):
        compiled, verify = watched(model, filled(1), save_call=file)
        compiled(filled(1e5))
        assert of(verify, "call_mismatch")[0]["saved"].startswith("call.pt2 has")
        program = torch.export.load(file)
        with pytest.raises(debugtrt.VerificationError) as raised:
            torch_tensorrt.dynamo.compile(
                program,
                program.example_inputs[0],
                min_block_size=1,
                graph_hooks=[debugtrt.Verify()],
            )
    assert raised.value.finding["source"] == line_of(distance, "abs")


@pytest.mark.parametrize("calls", [-1, "all", 1.5])
def test_a_bad_count_is_refused(calls):
    with pytest.raises(ValueError, match="how many calls"):
        debugtrt.Verify(calls=calls)
