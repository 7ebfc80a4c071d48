"""Reading a network, running it, and evaluating parts of it."""

import gc
import logging
import re
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import debugtrt
from debugtrt.network import evaluation as evaluation_module
from debugtrt.network.errors import CannotEvaluate, LayerError, UndefinedResult
from debugtrt.network.layers import LAYERS
from debugtrt.network.reading import BOUNDARIES
from network.building import BUILDER, define, f32, i32, out, read, run, trt
from support import torch_tensorrt

X = f32([1, 2])


def chain(length):
    def build(net, x):
        for _ in range(length):
            x = net.binary("SUM", x, net.constant(f32([1])))
        return x

    return build


def test_a_network_deeper_than_pythons_stack():
    length = sys.getrecursionlimit() + 100
    assert run(chain(length), X).tolist() == [length + 1, length + 2]


def test_run_lets_each_value_go_after_its_last_use(monkeypatch):
    def build(net, x):  # as in a model, each weight is transformed before it is used
        for _ in range(50):
            weight = out(net.add_cast(net.constant(i32([1])), trt.float32))
            x = net.binary("SUM", weight, x)
        return x

    alive, counts = weakref.WeakSet(), []
    apply_layer = evaluation_module.apply_layer

    def counting(*arguments):
        results = apply_layer(*arguments)
        alive.update(results)
        counts.append(len(alive))
        return results

    monkeypatch.setattr(evaluation_module, "apply_layer", counting)
    assert run(build, X).tolist() == [51, 52]
    assert len(counts) == 150
    assert max(counts) <= 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_are_shared_and_outlive_the_conversion(dtype):
    weight = torch.arange(6, dtype=dtype)[2:]
    address = weight.data_ptr()
    network = read(lambda net: net.constant(weight))  # noqa: F821
    del weight
    gc.collect()
    assert network.layers[0].options["weights"].data_ptr() == address
    assert network.run()[0].tolist() == [2, 3, 4, 5]


def test_numpy_weights_outlive_the_conversion():
    array = np.array([1, 2], dtype=np.int32)
    network = read(lambda net: out(net.add_constant((2,), array)))
    array[:] = 0  # as if its memory had been used again
    assert network.run()[0].tolist() == [1, 2]


def test_weights_that_are_gone_are_not_read():
    ctx = define(lambda net: (net.constant(f32([1])), net.constant(f32([2]))))
    ctx.clear_cpu_weights_reference_holder()  # as a build does
    with pytest.raises(CannotEvaluate, match="Read the network before the build"):
        debugtrt.Network.read(ctx).run()
    weight = f32([1])
    network = read(lambda net: net.constant(weight))
    weight.untyped_storage().resize_(0)
    with pytest.raises(CannotEvaluate, match="released its weights"):
        network.run()


def test_results_alias_neither_weights_nor_inputs():
    weight, x = f32([5, 6]), X.clone()
    network = read(lambda net, x: (out(net.add_shuffle(x)), net.constant(weight)), x)
    for result in network.run(x):
        result.zero_()
    assert (x.tolist(), weight.tolist()) == ([1, 2], [5, 6])


def test_results_do_not_overlap_and_a_fresh_one_is_not_copied():
    def build(net, x):
        total = net.binary("SUM", x, x)
        return total, out(net.add_shuffle(total))

    network, computed = read(build, X), []
    first, second = network.run(X)
    assert first.data_ptr() != second.data_ptr()
    evaluation = network.evaluation(lambda layer, tensor, value: computed.append(value))
    evaluation.give(network.inputs[0], X)
    assert evaluation.value(network.outputs[0]).data_ptr() == computed[0].data_ptr()


@pytest.mark.parametrize(
    ("unrounded", "expected"), [(False, [torch.inf, 1]), (True, [300, 1])]
)
def test_half_values_may_stay_unrounded_until_a_cast(unrounded, expected):
    def build(net, x):
        square = out(net.add_identity(net.binary("PROD", x, x)))
        joined = out(
            net.add_concatenation([square, net.constant(f32([1]).half())]), axis=0
        )
        root = out(net.add_unary(joined, trt.UnaryOperation.SQRT))
        return root, out(net.add_cast(square, trt.float16))

    x = f32([300]).half()
    network = read(build, x)
    evaluation = network.evaluation(unrounded=unrounded)
    evaluation.give(network.inputs[0], x)
    root, cast = map(evaluation.value, network.outputs)
    assert (root.tolist(), cast.item()) == (expected, torch.inf)


def test_the_callers_modes_make_no_difference():
    def square(net, x):
        none = trt.MatrixOperation.NONE
        return out(net.add_matrix_multiply(x, none, net.constant(f32([[257]])), none))

    x = torch.ones(1, 1, requires_grad=True)
    ctx = define(square, x)
    with FakeTensorMode(), torch.autocast("cpu"), torch.device("meta"):
        (result,) = debugtrt.Network.read(ctx).run(x)
    assert (result.item(), result.requires_grad) == (257, False)


def test_reading_logs_nothing_even_of_a_layer_that_tensorrt_rejects(caplog):
    def build(net, x):
        resized = out(net.add_resize(x), (1, net.constant(i32([4]))))
        return resized, out(net.add_shuffle(x), reshape_dims=(3,))

    ctx = define(build, X)
    caplog.clear()
    with caplog.at_level(logging.DEBUG):
        network = debugtrt.Network.read(ctx)
        assert not caplog.records
        config = BUILDER.create_builder_config()
        assert BUILDER.build_serialized_network(ctx.net, config) is None
        assert "volume mismatch" in caplog.text  # the builder still gives its reason
    assert type(ctx.net.get_layer(0)) is trt.ILayer
    with pytest.raises(UndefinedResult, match=r"TensorRT rejects it: .*[Rr]eshape"):
        network.run(X)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((), r"takes 1 input\(s\) \(x0\), and got 0"),
        (([1, 2],), "x0 must be a tensor, and is of type list"),
        ((X.double(),), "must be torch.float32, and is torch.float64"),
        ((torch.ones(3),), r"must have shape \(2,\), and has \(3,\)"),
        ((X.to("meta"),), "is on meta. Pass a CPU tensor"),
    ],
)
def test_wrong_inputs_are_named(inputs, message):
    with pytest.raises(ValueError, match=message):
        read(chain(1), X).run(*inputs)


def test_read_says_what_it_takes():
    with pytest.raises(
        ValueError, match=r"takes .* ConversionContext.* got INetworkDef"
    ):
        debugtrt.Network.read(define(chain(1), X).net)


def test_an_unknown_layer_has_no_value_but_may_be_given_one():
    def build(net, boxes, scores):
        chosen = out(net.add_nms(boxes, scores, net.constant(i32(1))))
        return net.binary("SUM", chosen, chosen)

    inputs = torch.ones(1, 2, 4), torch.ones(1, 2, 1)
    network = read(build, *inputs)
    with pytest.raises(CannotEvaluate, match="does not know this type") as caught:
        network.run(*inputs)
    evaluation = network.evaluation()
    evaluation.give(caught.value.layer.outputs[0], torch.tensor([[0, 0, 1]]))
    assert evaluation.value(network.outputs[0]).tolist() == [[0, 0, 2]]


def test_a_result_unlike_what_tensorrt_states_is_our_fault(monkeypatch):
    monkeypatch.setattr(torch, "cat", lambda parts, axis: parts[0])
    with pytest.raises(
        CannotEvaluate, match=r"\(2,\) where .* \(4,\).* fault in debugtrt"
    ):
        run(lambda net, x: out(net.add_concatenation([x, x]), axis=0), X)


def test_torch_compile_would_not_swallow_the_errors():
    for error in LayerError.__subclasses__():
        assert not issubclass(error, (RuntimeError, TypeError, AssertionError))


def test_an_evaluation_computes_on_demand_from_what_it_is_given():
    network, seen = read(chain(3), X), []
    first, second, third = (layer.outputs[0] for layer in network.layers[1::2])
    evaluation = network.evaluation(lambda layer, tensor, value: seen.append(tensor))
    with pytest.raises(ValueError, match="Input x0 has no value"):
        evaluation.value(third)
    evaluation.give(first, torch.tensor([10, 20]))
    assert evaluation.value(second).tolist() == [11, 21]
    assert second in seen and first not in seen and third not in evaluation
    evaluation.give(second, f32([0, 0]))
    assert evaluation.value(third).tolist() == [1, 1]
    evaluation.forget([second, third])
    assert evaluation.value(third).tolist() == [12, 22]
    with pytest.raises(ValueError, match=r"can't take a value of shape \(3,\)"):
        evaluation.give(first, torch.ones(3))


def test_what_is_random_and_what_is_constant():
    def build(net, x):
        noise = out(net.add_fill([2], trt.FillOperation.RANDOM_NORMAL, trt.float32))
        steps = out(net.add_fill([2], trt.FillOperation.LINSPACE, trt.float32))
        return tuple(net.binary("SUM", each, steps) for each in (noise, x, steps))

    network = read(build, X)
    assert list(map(network.is_random, network.outputs)) == [True, False, False]
    assert list(map(network.is_constant, network.outputs)) == [False, False, True]


def test_every_layer_that_the_installed_converters_add_is_covered():
    """`add_top_k` makes a TOPK layer, and so on, but for the names in `other`."""
    other = {
        "attention": "attentionoutput",
        "ifconditional": "condition",
        "loop": "loopoutput",
    }
    opaque = {"plugin", "distcollective"}
    sources = Path(torch_tensorrt.dynamo.conversion.__file__).parent.rglob("*.py")
    text = "".join(path.read_text(encoding="utf-8") for path in sources)
    calls = set(re.findall(r"\b(?:net|network|loop)\.add_(\w+?)(?:_nd|_v\d)?\(", text))
    added = {call.replace("_", "") for call in calls} - {"input"}
    known = {kind.replace("_", "").lower() for kind in (*LAYERS, *BOUNDARIES)}
    assert len(added) > 30
    assert {other.get(name, name) for name in added} - known - opaque == set()


def test_every_layer_that_is_covered_has_a_conformance_test():
    text = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    calls = re.findall(r"\.add_(\w+?)(?:_nd|_v\d)?\(", text)
    tested = {call.replace("_", "") for call in calls} | {"attentionoutput"}
    assert {kind.replace("_", "").lower() for kind in LAYERS} - tested == set()
