"""Candidates as scripts, and the search among them. No compile is needed for these."""

import ast
import math
import runpy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.export import Dim

import models
from debugtrt.launch.reduce import search
from debugtrt.launch.reduce.literals import comment, literal
from debugtrt.launch.reduce.model import Candidate, FlatProgram
from debugtrt.launch.reduce.outcome import failure, without_names
from debugtrt.launch.reduce.output import bug_report
from debugtrt.launch.reduce.script import write_script
from support import InBlock, export

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
FAILURE = failure("ValueError", "it broke", "conversion")


def loaded(script, folder):
    (folder / "repro.py").write_text(script.text, encoding="utf-8")
    torch.save(dict(script.tensors), folder / "tensors.pt")
    return runpy.run_path(str(folder / "repro.py"))


def blocks(x):
    with torch.no_grad():
        y = x.sin().clamp(max=math.inf)
    with torch.autocast(x.device.type, torch.bfloat16):
        z = y @ y.T
    y[1:].mul_(2)
    return torch.cond(x.sum() > 0, lambda a: a.cos(), lambda a: a * 3, (y,)), z


def sizes(x):
    return x.reshape(x.shape[0] * 2, -1).to(torch.float16), x[x > 0].sum()


CASES = {
    **{name: models.FAMILIES[name] for name in ("resnet", "llama", "t5", "lstm")},
    "blocks": lambda: (InBlock(blocks), [torch.randn(3, 4)]),
    "sizes": lambda: (
        InBlock(sizes),
        [torch.randn(3, 4)],
        [{0: Dim("n", min=2, max=8)}],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_script_of_a_whole_model_computes_what_the_model_does(case, tmp_path):
    program = export(*CASES[case]())
    model = FlatProgram(program)
    script = write_script(model, Candidate(model.ops, real=None), {}, (), FAILURE)
    names = loaded(script, tmp_path)

    expected = program.module()(*program.example_inputs[0])
    actual = names["program"].module()(*names["inputs"])
    leaves = torch.utils._pytree.tree_leaves
    by_shape = lambda tensors: sorted(leaves(tensors), key=lambda t: t.shape)  # noqa: E731
    torch.testing.assert_close(by_shape(actual), by_shape(expected), rtol=0, atol=0)
    assert "set_grad_enabled" not in script.text
    assert ("Dim.AUTO(min=2, max=8)" in script.text) == (case == "sizes")


def test_users_text_stays_text(tmp_path):
    name = "a'); raise SystemExit #"
    module = nn.Sequential()
    module.add_module("device", nn.Linear(2, 2))
    model = FlatProgram(export(module, [torch.ones(1, 2)]))
    failed = failure("E", 'one\rraise SystemExit\n"""\0```\n# coding: x', "conversion")
    options = {"torch_executed_modules": [name]}
    script = write_script(model, Candidate(model.ops), options, (), failed)

    assert "program" in loaded(script, tmp_path)
    assert not any(isinstance(n, ast.Raise) for n in ast.walk(ast.parse(script.text)))
    report = bug_report(failed, script, 1, 1).splitlines()
    assert all(
        line.startswith("    ")
        for line in report
        if "SystemExit" in line or "```" in line
    )


@quick
@given(st.text())
def test_a_comment_holds_any_text(text):
    assert ast.parse(f"\n\n{comment(text)}").body == []


@quick
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.lists(inner) | st.lists(inner).map(tuple),
        max_leaves=6,
    )
)
def test_literals_read_back(value):
    assert repr(eval(literal(value))) == repr(value)


@quick
@given(st.integers(1, 200), st.data())
def test_search_keeps_exactly_what_is_needed(count, data):
    needed = data.draw(st.sets(st.integers(0, count - 1), max_size=4))
    assert search.minimal(list(range(count)), needed.issubset) == sorted(needed)


def test_chain_between_two_guilty_ops_is_short_circuited():
    def long_way(x):
        x = x.exp().flatten()
        for _ in range(10):
            x = x.sin()
        return x.cumsum(0).abs()

    model = FlatProgram(export(InBlock(long_way), [torch.ones(2, 2)]))

    def fails(candidate):
        """If `cumsum` depends on `flatten`."""
        text = write_script(model, candidate, {}, (), FAILURE).text
        signature = text.partition("def forward")[2].partition("\n")[0]
        return "flatten =" in text and "cumsum =" in text and "," not in signature[7:]

    assert [op.name for op in search.shrink(Candidate(model.ops), fails).ops] == [
        "flatten",
        "cumsum",
    ]


def test_cause_ignores_names_but_not_sizes_or_words():
    def cause(layer, node, symbol, size, word="rank"):
        text = (
            f"{layer}: {word} of %{node} is {size}, not {symbol}, at 0x7f000{node[-1]}"
        )
        return without_names(text, [layer], [node, "rank"])

    one = cause("[SUM]-[a/add_1]", "add_1", "s77", 3)
    assert one == cause("[SUM]-[b/c/add_9]", "add_9", "s2", 3)
    assert one != cause("[SUM]-[a/add_1]", "add_1", "s77", 4)
    assert one != cause("[SUM]-[a/add_1]", "add_1", "s77", 3, "size")
