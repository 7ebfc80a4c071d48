"""Verify against faulty passes planted in real models, and against none."""

import pytest
import torch

import debugtrt
import models
from support import PATHS, RELEASE, by_export, extra_pass

aten = torch.ops.aten


def first(gm, *ops):
    """The first node of one of `ops` that is computed from the model's input."""
    varying = set(gm.graph.find_nodes(op="placeholder"))
    for node in gm.graph.nodes:
        if varying.intersection(node.all_input_nodes):
            varying.add(node)
            if getattr(node.target, "overloadpacket", None) in ops:
                return node
    raise LookupError(ops)


def last(gm, op):
    return [
        n for n in gm.graph.nodes if getattr(n.target, "overloadpacket", None) is op
    ][-1]


def set_argument(node, index, value):
    node.update_arg(index, value)
    return node


def retarget(node, target):
    node.target = target
    return node


def follow(node, *calls):
    """Send the value of `node` through `calls`, each (op, more arguments, keywords)."""
    users, result = list(node.users), node
    for op, args, kwargs in calls:
        with node.graph.inserting_after(result):
            result = node.graph.call_function(op, (result, *args), kwargs)
    for user in users:
        user.replace_input_with(node, result)
    return result


def drop(node):
    user = min(node.users)
    node.replace_all_uses_with(node.args[0])
    node.graph.erase_node(node)
    return user


def cast(dtype):
    return aten._to_copy.default, (), {"dtype": dtype}


def constant(gm, node):
    return gm.get_parameter(node.target)


def set_constant(gm, node, value):
    owner, _, name = node.target.rpartition(".")
    setattr(gm.get_submodule(owner), name, torch.nn.Parameter(value))


# Each fault edits the graph, and returns the node that Verify should name.
FAULTS = {}


def fault(family):
    def register(function):
        FAULTS[function.__name__] = family, function
        return function

    return register


@fault("llama")
def wrong_scalar(gm):
    return set_argument(first(gm, aten.pow), 1, 4)


@fault("llama")
def wrong_epsilon(gm):
    (add,) = first(gm, aten.mean).users
    return set_argument(add, 1, 1e-3)


@fault("llama")
def swapped_concatenation(gm):
    node = last(gm, aten.cat)
    return set_argument(node, 0, node.args[0][::-1])


@fault("llama")
def lost_sign(gm):
    return drop(first(gm, aten.neg))


@fault("llama")
def sum_for_mean(gm):
    return retarget(first(gm, aten.mean), aten.sum.dim_IntList)


@fault("llama")
def shifted_slice(gm):
    node = first(gm, aten.neg).args[0]
    node.args = (*node.args[:2], node.args[2] - 1, 2 * node.args[2] - 1)
    return node


@fault("t5")
def changed_axis(gm):
    return set_argument(first(gm, aten.mean), 1, [1])


@fault("t5")
def wrong_activation(gm):
    return retarget(first(gm, aten.relu), aten.sigmoid.default)


@fault("t5")
def detour_through_half_precision(gm):
    return follow(first(gm, aten.relu), cast(torch.bfloat16), cast(torch.float32))


@fault("bert")
def truncation_to_integers(gm):
    return follow(first(gm, aten.gelu), cast(torch.int32), cast(torch.float32))


@fault("bert")
def output_in_another_dtype(gm):
    (result,) = gm.graph.output_node().all_input_nodes
    is_half = result.meta["val"].dtype is torch.float16
    return follow(result, cast(torch.bfloat16 if is_half else torch.float16))


@fault("bert")
def index_off_by_one(gm):
    node = first(gm, aten.embedding)
    with gm.graph.inserting_before(node):
        shifted = gm.graph.call_function(aten.add.Tensor, (node.args[1], 1))
    return set_argument(node, 1, shifted)


@fault("vit")
def subtraction_for_addition(gm):
    node = last(gm, aten.add)
    with gm.graph.inserting_before(node):
        wrong = gm.graph.call_function(aten.sub.Tensor, node.args)
    node.replace_all_uses_with(wrong)
    gm.graph.erase_node(node)
    return wrong


@fault("vit")
def op_applied_twice(gm):
    return follow(first(gm, aten.gelu), (aten.gelu.default, (), {}))


@fault("swin")
def nan_from_a_logarithm(gm):
    return follow(
        first(gm, aten.gelu), (aten.log.default, (), {}), (aten.exp.default, (), {})
    )


@fault("resnet")
def dropped_activation(gm):
    return drop(last(gm, aten.relu))


@fault("resnet")
def dropped_shortcut(gm):
    return drop(last(gm, aten.add))


@fault("resnet")
def changed_padding_and_dilation(gm):
    node = last(gm, aten.convolution)
    return set_argument(set_argument(node, 4, [2, 2]), 5, [2, 2])


@fault("resnet")
def transposed_kernel(gm):
    node = first(gm, aten.convolution)
    set_constant(gm, node.args[1], constant(gm, node.args[1]).detach().mT.contiguous())
    return node


@fault("resnet")
def weight_scaled_in_place(gm):
    node = first(gm, aten.convolution)
    weight = constant(gm, node.args[1])
    weight.data.mul_(1.05)
    return node


@fault("lstm")
def multiplication_by_itself(gm):
    node = last(gm, aten.mul)
    return set_argument(node, 1, node.args[0])


@fault("lstm")
def stray_alpha(gm):
    node = last(gm, aten.add)
    node.update_kwarg("alpha", 2)
    return node


@fault("shared")
def swapped_operands(gm):
    node = first(gm, aten.sin)
    # 1 - (1 - x) is x. The second subtraction has its operands the wrong way round.
    return follow(node, (aten.rsub.Scalar, (1,), {}), (aten.sub.Tensor, (1,), {}))


@fault("shared")
def wrong_output(gm):
    output = gm.graph.output_node()
    output.replace_input_with(output.all_input_nodes[0], first(gm, aten.sin))


def skip_if_already_wrong(family):
    if family in ("swin", "t5") and RELEASE < (2, 12):
        pytest.skip("2.11 drops this model's attention bias, and Verify says so")


HALVES = [pytest.param(d, marks=pytest.mark.slow) for d in ("float16", "bfloat16")]


@pytest.mark.parametrize("dtype", ["float32", *HALVES])
@pytest.mark.parametrize("name", FAULTS)
def test_names_the_faulty_pass_and_node(name, dtype):
    family, plant = FAULTS[name]
    skip_if_already_wrong(family)
    planted = []

    def faulty(gm, settings):
        planted.append(plant(gm))
        gm.recompile()
        return gm

    faulty.__name__ = name
    (model, inputs), dtype = models.FAMILIES[family](), getattr(torch, dtype)
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
    with extra_pass(faulty), pytest.raises(debugtrt.VerificationError) as caught:
        by_export(model.to(dtype), inputs, graph_hooks=[debugtrt.Verify()], dryrun=True)

    found = caught.value.finding
    assert (found["kind"], found["stage"]) == ("mismatch", name)
    assert f"(post_lowering {name}) changed" in str(caught.value)
    assert found["node"] == getattr(planted[0], "name", None)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("family", models.FAMILIES)
def test_no_false_alarm_and_nothing_unchecked(family, path, stand_in):
    skip_if_already_wrong(family)
    model, inputs, options = models.compilable(family, path)
    verify = debugtrt.Verify()
    PATHS[path](model, inputs, graph_hooks=[verify], dryrun=True, **options)

    *others, summary = verify.findings
    assert [f["message"] for f in others if "engines" not in f] == []
    assert summary["graphs"] >= 3
