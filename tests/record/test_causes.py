"""Each kind of failure gets the right line, and a reason to act on."""

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import debugtrt
import troubles
from debugtrt.core.failure import tensorrt_errors
from support import (
    PATHS,
    RELEASE,
    InBlock,
    by_export,
    extra_pass,
    line_of,
    torch_tensorrt,
)
from verifying import COSINE, converter_for, ramp, wave

# isort: split
import tensorrt as trt

aten = torch.ops.aten


def explained(folder, *case, path="export", hooks=(), **options):
    with pytest.raises(Exception):  # noqa: B017
        PATHS[path](*case, graph_hooks=[debugtrt.Recorder(folder), *hooks], **options)
    return debugtrt.load(folder).why()


def test_the_node_that_a_pass_was_working_on(tmp_path):
    def careless(gm, settings):
        for node in gm.graph.nodes:
            if node.target is aten.sin.default:
                node.meta["no such key"]

    with extra_pass(careless):
        answer = explained(tmp_path, InBlock(wave), [ramp(2, 3)])
    assert answer.data["node"]["source"] == line_of(wave, ".sin()")
    assert f"it is `node` at {line_of(careless, 'no such key')}" in answer.text
    assert "of the pass careless" in answer.text


def test_a_variable_left_over_from_a_finished_loop_names_no_node(tmp_path):
    def unrelated(gm, settings):
        for node in gm.graph.nodes:
            if node.target is aten.sin.default:
                break
        raise ValueError("the add of two settings failed")

    with extra_pass(unrelated):
        answer = explained(tmp_path, InBlock(wave), [ramp(2, 3)])
    assert answer.data["node"] is None
    assert line_of(unrelated, "raise ") in answer.text


def test_a_cast_that_a_pass_inserted_is_the_cause(tmp_path):
    def halve_all(gm, settings):
        (node,) = gm.graph.find_nodes(op="call_function", target=aten.gather.default)
        for used in node.all_input_nodes:
            with gm.graph.inserting_before(node):
                cast = gm.graph.call_function(
                    aten._to_copy.default, (used,), {"dtype": torch.half}
                )
            node.replace_input_with(used, cast)
        return gm

    def check_indices(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=aten.gather.default):
            raise TypeError(f"{node.target} got indices of torch.float16")

    def pick(x, places):
        return x.gather(0, places)

    with extra_pass(halve_all), extra_pass(check_indices):
        answer = explained(tmp_path, InBlock(pick), [ramp(4), torch.tensor([1, 2])])
    assert "the pass halve_all cast inputs_1 from int64 to float16" in answer.headline
    assert (
        line_of(halve_all, "def ") in answer.text
        and line_of(pick, ".gather") in answer.text
    )
    assert "your model" not in answer.text
    assert (
        answer.data["error"]["way_round"]
        == "with debugtrt.skip_passes('halve_all'): ..."
    )


def test_a_converter_that_gave_another_dtype_is_the_cause(tmp_path):
    def as_integers(ctx, target, args, kwargs, name):
        return ctx.net.add_cast(args[0], trt.int32).get_output(0)

    def floats_only(ctx, target, args, kwargs, name):
        assert args[0].dtype == trt.float32, f"can't take {args[0].dtype}"

    def model(x):
        grown = x.exp()
        return grown.flatten().sin()

    with (
        converter_for(aten.exp.default, as_integers),
        converter_for(aten.sin.default, floats_only),
    ):
        answer = explained(tmp_path, InBlock(model), [ramp(2, 3)])
    assert answer.headline.startswith(
        "sin failed, but the cause is exp: its converter gave"
    )
    assert answer.data["node"]["source"] == line_of(model, ".exp()")
    assert line_of(as_integers, "def ") in answer.text


def test_a_size_that_may_be_zero_is_the_cause(tmp_path):
    def never_empty(ctx, target, args, kwargs, name):
        raise ValueError("the input must not be empty")

    def model(x):
        places = x.nonzero()
        return places.float().sin()

    options = {"torch_executed_ops": {"torch.ops.aten.nonzero.default"}}
    with converter_for(aten.sin.default, never_empty):
        answer = explained(tmp_path, InBlock(model), [ramp(2, 3)], **options)
    assert "depends on data and may be 0" in answer.headline
    assert answer.data["node"]["source"] == line_of(model, ".nonzero()")


@pytest.mark.parametrize("fast", [True, False])
def test_a_refused_full_compilation_lists_what_is_in_the_way(fast, tmp_path):
    def model(x):
        smooth = x.exp().lgamma()
        return smooth.digamma() + 1

    options = {"require_full_compilation": True, "use_fast_partitioner": fast}
    answer = explained(tmp_path, InBlock(model), [ramp(3)], **options)
    assert answer.data["node"]["source"] == line_of(model, ".lgamma()")
    assert f"{line_of(model, '.digamma()')}   no_converter" in answer.text
    (report,) = debugtrt.load(tmp_path).partitions()
    assert [fallback["node"] for fallback in report["fallbacks"]] == [
        "lgamma",
        "digamma",
    ]


def test_a_binding_says_what_it_wanted_and_what_it_got(tmp_path):
    def of_a_constant(ctx, target, args, kwargs, name):
        return ctx.net.add_unary(torch.full((5, 7), 0.125), trt.UnaryOperation.SIN)

    with converter_for(aten.sin.default, of_a_constant):
        answer = explained(tmp_path, InBlock(wave), [ramp(2, 3)])
    assert answer.headline == (
        "sin failed: TensorRT's add_unary takes (input: ITensor, op: UnaryOperation), and the "
        "converter passed (a torch tensor (5, 7)@float32, UnaryOperation.SIN)."
    )


@pytest.mark.parametrize("path", PATHS)
def test_a_workaround_can_be_pasted_and_keeps_earlier_exclusions(
    path, tmp_path, stand_in
):
    def refuse(ctx, target, args, kwargs, name):
        raise ValueError("no")

    case, earlier = (InBlock(wave), [ramp(2, 3)]), "torch.ops.aten.exp.default"
    with converter_for(aten.sin.default, refuse):
        answer = explained(tmp_path, *case, path=path, torch_executed_ops={earlier})
        pasted = eval(f"dict({answer.data['error']['way_round']})")
        options = pasted["options"] if path == "torch_compile" else pasted
        assert options == {
            "torch_executed_ops": {earlier, "torch.ops.aten.sin.default"}
        }
        PATHS[path](*case, **options)
    assert "not tried" in answer.text


@pytest.mark.skipif(
    RELEASE != (2, 13), reason="later releases keep such ops out themselves"
)
def test_too_many_dimensions_exclude_every_op_that_has_them(tmp_path):
    def tile(x):
        return x.repeat(1, 2, 1, 1, 1).cos()

    case = InBlock(tile), [ramp(1, 1, 2, 2, 2)]
    answer = explained(tmp_path, *case)
    assert "it needs 10 dimensions, and TensorRT allows 8" in answer.headline
    by_export(*case, **eval(f"dict({answer.data['error']['way_round']})"))


def test_a_verify_fault_has_one_explanation(tmp_path):
    with extra_pass(COSINE):
        answer = explained(
            tmp_path, InBlock(wave), [ramp(2, 3)], hooks=[debugtrt.Verify()]
        )
    index = answer.data["stage"]["index"]
    assert answer.headline.startswith(f"Stage {index} (post_lowering faulty) changed")
    assert answer.data["node"]["name"] == "cos_default" and not answer.others
    assert answer.text.count("first node to differ") == 1 and str(index + 1) not in str(
        answer.rows[0]
    )


def test_a_warning_that_means_a_broken_engine_leads(tmp_path):
    def halve_and_double(x):
        again = functional.interpolate(functional.avg_pool1d(x, 2), scale_factor=2)
        return torch.cat([x, again], 1)

    dynamic = [{2: Dim.AUTO(min=9, max=20)}]
    by_export(
        InBlock(halve_and_double),
        [ramp(1, 2, 12)],
        dynamic,
        graph_hooks=debugtrt.Recorder(tmp_path),
    )
    answer = debugtrt.load(tmp_path).why()
    assert answer.data["finding"]["kind"] == "broken_engine"
    assert answer.data["finding"]["source"] == line_of(halve_and_double, "torch.cat")
    assert "smallest size" in answer.headline and "(1, 2, 9)" in answer.headline


def test_a_validator_says_where_and_why(tmp_path):
    hook = debugtrt.Recorder(tmp_path)
    by_export(
        *troubles.four_fallbacks(),
        **troubles.FOUR_FALLBACKS,
        graph_hooks=hook,
        dryrun=True,
    )
    fallbacks = debugtrt.load(tmp_path).partitions()[0]["fallbacks"]
    (detail,) = (f["detail"] for f in fallbacks if "max_pool" in f["op"])
    assert (
        "aten_ops_converters.py:" in detail
        and "dilation" in detail
        and "` is " in detail
    )


class Branching(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x
        return -x


@pytest.mark.smoke
def test_a_failed_export_has_its_line_and_sends_no_event(tmp_path):
    events = []
    hooks = [debugtrt.Recorder(tmp_path), lambda gm, info: events.append(info)]
    model = nn.Sequential(nn.ReLU(), Branching()).eval()
    with pytest.raises(Exception, match="data-dependent") as raised:
        torch_tensorrt.compile(model, inputs=[torch.ones(2)], graph_hooks=hooks)
    answer = debugtrt.load(tmp_path).why()
    error = answer.data["error"]
    assert (error["source"], error["module"]) == (line_of(Branching, "if x"), "1")
    assert (
        "depends on data" in answer.headline
        and answer.text in raised.value.__notes__[-1]
    )
    assert not events and len(debugtrt.load(tmp_path).compiles) == 1


@pytest.mark.parametrize(
    ("second", "said"),
    [
        pytest.param(
            lambda: torch.ones(2, 3, 4).mT,
            "input 1 is not contiguous",
            marks=pytest.mark.skipif(
                RELEASE >= (2, 15), reason="it compiles from 2.15"
            ),
        ),
        (
            lambda: torch_tensorrt.Input(
                min_shape=(1, 3), opt_shape=(1, 3), max_shape=(5, 3)
            ),
            "input 1 has an opt_shape of 1 in its dynamic dimension 0",
        ),
    ],
)
def test_a_bad_input_is_named(second, said, tmp_path):
    class Pair(nn.Module):
        def forward(self, x, y):
            return x.sin(), y.cos()

    with pytest.raises(Exception), debugtrt.hooks(debugtrt.Recorder(tmp_path)):  # noqa: B017
        torch_tensorrt.compile(Pair().eval(), inputs=[torch.ones(2), second()])
    answer = debugtrt.load(tmp_path).why()
    assert said in answer.headline and "next" in dict(answer.rows)


@pytest.mark.parametrize(
    "place",
    ["check at /_src/network.cpp:828", r"Layer::check at C:\_src\network.cpp:829"],
)
def test_tensorrts_own_source_line_is_no_part_of_a_reason(place):
    message = f"ITensor::get: Error Code 3: API Usage Error (Too few. In {place})"
    assert tensorrt_errors([("error", message)]) == ("Too few.",)
