import logging
import operator

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.export import Dim
from torch_tensorrt.dynamo.conversion.converter_utils import get_node_io

import troubles
from debugtrt.core import node_io
from support import InBlock, by_export, export

LOGGER = "torch_tensorrt.dynamo.conversion._TRTInterpreter"


def io_of(*arguments, op, **options):
    graph = export(*arguments, **options).graph
    return get_node_io(next(n for n in graph.nodes if n.name.startswith(op)), {})


def test_lists_and_keyword_arguments_are_shown():
    def join(x):
        return torch.cat([x, x.sin()], 1).sum(0, dtype=torch.float16)

    model, inputs = InBlock(join), [torch.ones(2, 3)]
    assert io_of(model, inputs, op="cat") == (
        "Inputs: ([inputs_0: (2, 3)@torch.float32, sin: (2, 3)@torch.float32], 1)"
        " | Outputs: (cat: (2, 6)@torch.float32)"
    )
    assert "[0], dtype=torch.float16) |" in io_of(model, inputs, op="sum")


def test_symbols_have_ranges_and_gain_no_guard():
    def sizes(x):
        return x.repeat(2, 1), x.shape[0] > 4, x.shape[0] / 2

    program = export(InBlock(sizes), [torch.ones(3, 4)], [{0: Dim("n", min=2, max=9)}])
    first = next(iter(program.graph.nodes)).meta["val"]
    guards = list(first.fake_mode.shape_env.guards)
    text = "\n".join(get_node_io(node, {}) for node in program.graph.nodes)
    symbol = first.shape[0]
    for part in (
        f"({symbol}[2..9], 4)@",
        f"(2*{symbol})[4..18]",
        "@SymBool",
        "@SymFloat",
    ):
        assert part in text
    assert first.fake_mode.shape_env.guards == guards


def test_tensorrts_type_is_shown_where_it_differs(caplog):
    caplog.set_level(logging.INFO, LOGGER)
    by_export(
        InBlock(torch.sin), [torch.ones(3, dtype=torch.float64)], truncate_double=True
    )
    assert "sin: (3,)@torch.float64 (TensorRT: (3,)@torch.float32)" in caplog.text
    caplog.clear()
    by_export(InBlock(torch.sin), [torch.ones(3)])
    assert (
        "Converted node block/sin" in caplog.text and "TensorRT: (" not in caplog.text
    )


def test_the_node_that_failed_gets_a_line(caplog):
    caplog.set_level(logging.INFO, LOGGER)
    with pytest.raises(AssertionError):
        by_export(*troubles.in_converter())
    (line,) = [m for m in caplog.messages if m.startswith("Failed to convert node")]
    assert "block/_adaptive_avg_pool2d" in line and "[5..12]" in line


def test_nothing_is_formatted_when_the_level_is_off(monkeypatch):
    calls = []
    monkeypatch.setattr(node_io, "describe_io", lambda *args: calls.append(args))
    by_export(InBlock(torch.sin), [torch.ones(3)])
    assert calls == []


class Hostile:
    def __str__(self):
        raise RuntimeError

    shape = property(__str__)


leaves = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.slices(4)),
    st.sampled_from([torch.half, torch.device("cpu"), ..., Hostile(), np.ones((2, 0))]),
    st.lists(st.integers(0, 3), max_size=3).map(torch.ones),
)
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner)
    ),
    max_leaves=10,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(values, values, values)
def test_any_node_formats_as_one_line_with_every_tensors_shape(
    argument, keyword, value
):
    node = torch.fx.Graph().call_function(operator.add, (argument,), {"key": keyword})
    node.meta["val"] = value
    text = get_node_io(node, {})
    assert text.startswith("Inputs: (") and ") | Outputs: (add: " in text
    assert "key=" in text and "\n" not in text
    for leaf in torch.utils._pytree.tree_leaves((argument, keyword, value)):
        if isinstance(leaf, torch.Tensor):
            assert f"{tuple(leaf.shape)}@torch.float32" in text


@pytest.mark.smoke
def test_a_value_that_tensorrt_rejects_is_shown_as_invalid():
    import tensorrt as trt

    builder = trt.Builder(trt.Logger(trt.Logger.INTERNAL_ERROR))
    net = builder.create_network()
    vector, matrix = (
        net.add_input(str(shape), trt.float32, shape) for shape in ((3,), (2, 5))
    )
    layer = net.add_elementwise(vector, matrix, trt.ElementWiseOperation.SUM)

    graph = export(InBlock(torch.sin), [torch.ones(3)]).graph
    (node,) = graph.output_node().all_input_nodes
    line = get_node_io(node, node_io.types_around(node, layer.get_output(0), {}))
    assert line.endswith("sin: (3,)@torch.float32 (TensorRT: invalid))")
