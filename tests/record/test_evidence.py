"""The cause of a failure is found on evidence, and a mere likeness is none."""

import pytest
import torch
from torch.export import Dim

import debugtrt
from support import RELEASE, InBlock, by_export, extra_pass, line_of
from verifying import converter_for, ramp, wave

# isort: split
import numpy as np
import tensorrt as trt

aten = torch.ops.aten


def explained(folder, *case, **options):
    with pytest.raises(Exception):  # noqa: B017
        by_export(*case, graph_hooks=debugtrt.Recorder(folder), **options)
    return debugtrt.load(folder).why()


def test_narrow_indices_are_the_cause_where_a_layer_gets_both_widths(tmp_path):
    def narrowed(ctx, target, args, kwargs, name):
        return ctx.net.add_cast(args[0], trt.int32).get_output(0)

    def uncast_sum(ctx, target, args, kwargs, name):
        layer = ctx.net.add_elementwise(*args, trt.ElementWiseOperation.SUM)
        return layer.get_output(0)

    def model(counts):
        sizes = counts.abs()
        turned = sizes.t()
        return (turned + counts).neg()

    with (
        converter_for(aten.abs.default, narrowed),
        converter_for(aten.add.Tensor, uncast_sum),
    ):
        answer = explained(tmp_path, InBlock(model), [ramp(2, 2).long()])
    assert answer.data["node"]["source"] == line_of(model, ".abs()")
    assert "(2, 2)@int32 where the graph has (2, 2)@int64" in answer.headline


def test_a_result_without_a_shape_is_the_cause_though_no_layer_is_named(tmp_path):
    def count_by_zero(ctx, target, args, kwargs, name):
        sizes = ctx.net.add_shape(args[0]).get_output(0)
        zero = ctx.net.add_constant((1,), nothing).get_output(0)
        ratio = ctx.net.add_elementwise(sizes, zero, trt.ElementWiseOperation.FLOOR_DIV)
        layer = ctx.net.add_shuffle(args[0])
        layer.set_input(1, ratio.get_output(0))
        return layer.get_output(0)

    def model(x):
        level = x.cos()
        grown = level.exp()
        return grown.sin() * level

    nothing = np.zeros(1, np.int64)
    with converter_for(aten.exp.default, count_by_zero):
        answer = explained(tmp_path, InBlock(model), [ramp(4)], [{0: Dim("n", max=9)}])
    assert answer.data["node"]["source"] == line_of(model, ".exp()")
    assert "can't work out" in answer.headline


@pytest.mark.skipif(
    RELEASE not in ((2, 13), (2, 14)), reason="a fault of these releases"
)
def test_a_python_float_that_leaves_an_engine_is_the_cause(tmp_path):
    def model(x):
        half = x.shape[0] / 2
        return (x * half).lgamma() * half

    answer = explained(tmp_path, InBlock(model), [ramp(4)], [{0: Dim("n", max=9)}])
    assert answer.data["node"]["source"] == line_of(model, "/ 2")
    assert "a Python float" in answer.headline


def test_a_complaint_about_axis_0_does_not_blame_a_size_that_may_be_0(tmp_path):
    def refuse(ctx, target, args, kwargs, name):
        raise ValueError("there is no kernel for axis 0 of this")

    def model(x):
        places = x.nonzero()
        return places.float().sin()

    options = {"torch_executed_ops": {"torch.ops.aten.nonzero.default"}}
    with converter_for(aten.sin.default, refuse):
        answer = explained(tmp_path, InBlock(model), [ramp(2, 3)], **options)
    assert answer.data["node"]["source"] == line_of(model, ".sin()")


def test_the_else_of_a_loop_has_no_node_in_hand(tmp_path):
    def search(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=aten.sin.default):
            if node.name == "wanted":
                break
        else:
            raise LookupError("no such node output")

    with extra_pass(search):
        answer = explained(tmp_path, InBlock(wave), [ramp(2, 3)])
    assert answer.data["node"] is None


def test_the_line_that_raised_is_the_converters_and_not_a_librarys(tmp_path):
    def misfit(ctx, target, args, kwargs, name):
        np.broadcast_to(np.ones(3), (2,))

    with converter_for(aten.sin.default, misfit):
        answer = explained(tmp_path, InBlock(wave), [ramp(2, 3)])
    assert dict(answer.rows)["raised at"].startswith(line_of(misfit, "np.broadcast_to"))


def test_an_inserted_node_shows_the_line_that_it_follows(tmp_path):
    def insert(gm, settings):
        (node,) = gm.graph.find_nodes(op="call_function", target=aten.sin.default)
        with gm.graph.inserting_after(node):
            extra = gm.graph.call_function(aten.tan.default, (node,))
        node.replace_all_uses_with(extra, lambda user: user is not extra)
        return gm

    def trip(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=aten.tan.default):
            node.meta["no such key"]

    with extra_pass(insert), extra_pass(trip):
        rows = dict(explained(tmp_path, InBlock(wave), [ramp(2, 3)]).rows)
    assert rows["your code"].startswith(line_of(wave, ".sin()"))
    assert "the line of sin" in rows["note"]


@pytest.mark.skipif(RELEASE != (2, 13), reason="its sort validator needs a dim")
def test_a_validator_that_raises_has_a_workaround_that_works(tmp_path):
    case = InBlock(lambda x: x.cos().sort().values), [ramp(2, 3)]
    answer = explained(tmp_path, *case)
    assert "its converter's validator raised IndexError" in answer.headline
    by_export(*case, **eval(f"dict({answer.data['error']['way_round']})"))
