import json

import pytest
import torch

import debugtrt
from debugtrt.cli import main
from programs import by_dynamo, exported
from support import (
    DEVICE,
    PATHS,
    ROOT,
    InBlock,
    after_converting,
    extra_pass,
    torch_tensorrt,
)

MODEL = """
    def block(x, y):
        x = x.sin().sin() * 2
        x = (x - y).tanh()
        return x.cos()
"""
SIZES = [(2, 4), (2, 4)]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("base"), MODEL, SIZES)


def edited(tmp_path, old, new, **options):
    assert old in MODEL
    return exported(tmp_path, MODEL.replace(old, new), SIZES, **options)


def of(items, *keys):
    return [tuple(item[key] for key in keys) for item in items]


def test_shifted_lines_and_renamed_variables_are_no_change(base, tmp_path):
    source = f"    # a remark\n\n{MODEL}".replace("y", "other")
    found = base.compare(exported(tmp_path, source, SIZES))
    assert found["same"] and found["graphs"][0]["parts_at"] is None


def test_a_note_says_which_failures_a_dry_run_can_show(base, tmp_path):
    (note,) = base.compare(exported(tmp_path, MODEL, SIZES, dryrun=False))["notes"]
    assert note.startswith("The first run was a dry run")
    assert "--check-converters" in note


def test_an_added_op_is_the_only_change_though_it_renumbers_the_rest(base, tmp_path):
    other = edited(tmp_path, "y):\n", "y):\n        x = x.sin()\n")
    (graph,) = base.compare(other)["graphs"]

    assert of(graph["ops"], "change", "op", "module", "source") == [
        ("added", "aten.sin.default", "block", "model.py:2")
    ]
    assert of(other.compare(base)["graphs"][0]["ops"], "change") == [("removed",)]


def test_a_users_op_is_not_blamed_on_the_stage_that_decomposes_it(base, tmp_path):
    other = edited(tmp_path, "x.cos()", "torch.addcmul(x.cos(), y, y)")
    (graph,) = base.compare(other)["graphs"]

    assert len(graph["ops"]) > 1 and "addcmul" not in str(of(graph["ops"], "op"))
    assert (
        of(graph["stages"], "name") == [("input",)] == of([graph["parts_at"]], "name")
    )


@pytest.mark.parametrize(
    ("old", "new", "op"),
    [("* 2", "* 3", "aten.mul.Tensor"), ("x - y", "y - x", "aten.sub.Tensor")],
)
def test_other_arguments_and_other_wiring_are_edits(old, new, op, base, tmp_path):
    (graph,) = base.compare(edited(tmp_path, old, new))["graphs"]
    assert of(graph["ops"], "change", "op") == [("edited", op)]
    assert graph["parts_at"]["name"] == "input"


def test_a_change_is_traced_to_its_pass(base, tmp_path, capsys):
    def tanh_to_lgamma(gm, settings):
        for node in gm.graph.find_nodes(
            op="call_function", target=torch.ops.aten.tanh.default
        ):
            node.target = torch.ops.aten.lgamma.default
        return gm

    with extra_pass(tanh_to_lgamma, 2):
        other = exported(tmp_path, MODEL, SIZES)
    found = base.compare(other)

    (graph,) = found["graphs"]
    assert of(found["passes"], "change", "name") == [("added", "tanh_to_lgamma")]
    assert of([graph["parts_at"]], "name", "before") == [("tanh_to_lgamma", None)]
    assert of(graph["stages"], "name", "removed", "added") == [("tanh_to_lgamma", 1, 1)]
    assert of(found["fallbacks"], "change", "op", "source") == [
        ("added", "aten.lgamma.default", "model.py:3")
    ]
    assert of(found["engines"], "change", "ops") == [
        ("removed", 6),
        ("added", 4),
        ("added", 1),
    ]

    assert main(["compare", str(base.path), str(tmp_path)]) == 0
    assert "the graphs part at tanh_to_lgamma" in capsys.readouterr().out
    assert main(["compare", str(base.path), "--json", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out) == found


def test_an_option_parts_the_graphs_at_the_partitioner(base, tmp_path):
    ops = {"torch.ops.aten.tanh.default"}
    found = base.compare(exported(tmp_path, MODEL, SIZES, torch_executed_ops=ops))

    assert of(found["settings"], "name") == [("torch_executed_ops",)]
    assert found["graphs"][0]["parts_at"]["phase"] == "partition"
    assert of(found["fallbacks"], "reason", "in_tensorrt_otherwise") == [
        ("excluded_by_user", True)
    ]


def test_the_stages_after_a_failure_are_not_passes_that_went(base, tmp_path):
    def refuse(gm, settings):
        raise RuntimeError("no")

    with extra_pass(refuse, 1):
        found = base.compare(exported(tmp_path, MODEL, SIZES))

    assert not [p for p in found["passes"] if p["change"] == "removed"]
    assert found["graphs"][0]["parts_at"]["name"] == "refuse"
    assert of(found["findings"], "change", "kind") == [("added", "failure")]


def test_graphs_are_paired_by_what_they_hold(stand_in, tmp_path):
    source = "def block(x):\n    x = x.sin()\n    print(1)\n    return x.cos()\n"
    before = by_dynamo(tmp_path / "a", source)
    split = source.replace("(x):\n", "(x):\n    x = x.exp()\n    print(2)\n")
    found = before.compare(by_dynamo(tmp_path / "b", split))

    numbers = [
        [g[side] and g[side]["compile"] for side in ("before", "after")]
        for g in found["graphs"]
    ]
    assert numbers == [[0, 1], [1, 2], [None, 0]]
    assert of(found["dynamo"], "change", "kind", "code") == [
        ("added", "break", "print(2)")
    ]


def test_the_samples_of_two_formats_hold_the_same_graphs(sample):
    newer = ROOT / "tests/samples/format_2"
    found = debugtrt.load(sample).compare(newer)
    assert [graph["ops"] for graph in found["graphs"]] == [[], []]


class Branching(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_a_compile_that_never_had_a_graph_can_be_compared(base, tmp_path):
    inputs, hook = [torch.ones(2, device=DEVICE)], debugtrt.Recorder(tmp_path)
    with pytest.raises(Exception, match="data-dependent"):
        torch_tensorrt.compile(Branching(), inputs=inputs, graph_hooks=hook)
    found = base.compare(tmp_path)

    assert of(found["findings"], "change", "kind") == [("added", "failure")]
    assert (
        not found["passes"] and not found["settings"] and not found["graphs"][0]["ops"]
    )


def test_swapping_independent_lines_is_no_change(tmp_path):
    lines = ["    a = x.sin()\n", "    b = y.cos()\n"]
    first, second = (
        exported(
            tmp_path / name,
            f"def block(x, y):\n{''.join(order)}    return a - b\n",
            SIZES,
        )
        for name, order in (("a", lines), ("b", lines[::-1]))
    )
    assert first.compare(second)["same"]


def test_rewiring_is_listed_beside_other_edits(base, tmp_path):
    source = MODEL.replace("* 2", "* 3").replace("x - y", "y - x")
    (graph,) = base.compare(exported(tmp_path, source, SIZES))["graphs"]
    assert of(graph["ops"], "op") == [("aten.mul.Tensor",), ("aten.sub.Tensor",)]


def test_the_branches_of_a_cond_are_told_apart(tmp_path):
    source = """
        def block(x):
            return torch.cond(x.sum() > 0, lambda t: t.{}(), lambda t: t.{}(), (x,))
    """
    first = exported(tmp_path / "a", source.format("sin", "cos"))
    found = first.compare(exported(tmp_path / "b", source.format("cos", "sin")))

    assert not found["same"] and len(found["graphs"][0]["ops"]) == 4
    assert "2 op(s) in branches" in first.summary()["notes"][0]


class Affine(torch.nn.Module):
    def __init__(self, order):
        super().__init__()
        self.a, self.b = (torch.nn.Parameter(torch.ones(4)) for _ in range(2))
        self.order = order

    def forward(self, x):
        gain, shift = (getattr(self, name) for name in self.order)
        return x * gain + shift


class Lgamma(torch.nn.Module):
    def forward(self, x):
        return x.lgamma()


def recorded(folder, model, path="export", **options):
    hook = debugtrt.Recorder(folder)
    PATHS[path](model, [torch.ones(2, 4)], dryrun=True, graph_hooks=hook, **options)
    return debugtrt.load(folder)


@pytest.mark.parametrize("path", PATHS)
def test_swapped_weights_are_other_wiring(path, stand_in, tmp_path):
    first, second = (recorded(tmp_path / o, Affine(o), path) for o in ("ab", "ba"))
    assert of(first.compare(second)["graphs"][0]["ops"], "change") == [("edited",)] * 2


def test_a_layer_put_into_a_sequential_is_the_only_change(stand_in, tmp_path):
    layers = [torch.nn.Linear(4, 4), Lgamma(), torch.nn.Linear(4, 4)]
    first = recorded(tmp_path / "a", torch.nn.Sequential(*layers))
    second = recorded(tmp_path / "b", torch.nn.Sequential(torch.nn.ReLU(), *layers))
    found = first.compare(second)

    assert of(found["graphs"][0]["ops"], "change", "op") == [
        ("added", "aten.relu.default")
    ]
    assert not found["fallbacks"] and second.check(baseline=first)

    # The other path's `addmm` is the doing of its decomposition, and not of the user.
    third = recorded(tmp_path / "c", torch.nn.Sequential(*layers), "torch_compile")
    assert "input" not in [
        s["phase"] for s in first.compare(third)["graphs"][0]["stages"]
    ]
    (graph,) = third.summary()["graphs"]
    assert graph["function"] == "Sequential.forward" and "support.py" in graph["source"]


def test_another_range_of_sizes_is_a_change(tmp_path):
    first, second = (
        recorded(
            tmp_path / str(n),
            InBlock(torch.sin),
            dynamic=[{0: torch.export.Dim("n", max=n)}],
        )
        for n in (8, 64)
    )
    found = first.compare(second)
    assert not found["same"] and "max=64" in found["graphs"][0]["sizes"]["after"][0]


def test_an_op_that_is_converted_to_other_layers_is_a_change(tmp_path, capsys):
    for name in "ab":
        (tmp_path / name).mkdir()
    base = exported(tmp_path / "a", MODEL, SIZES, dryrun=False)
    floor = torch_tensorrt.dynamo.conversion.impl.unary.floor
    with after_converting(torch.ops.aten.tanh.default, floor):
        other = exported(tmp_path / "b", MODEL, SIZES, dryrun=False)
    found = base.compare(other)
    assert not found["same"] and of(found["layers"], "op") == [("aten.tanh.default",)]
    assert found["headline"].startswith("The numbers were not checked.")
    assert main(["compare", str(base.path), str(other.path)]) == 0
    assert "aten.tanh.default: none -> UNARY" in capsys.readouterr().out
