"""DEBUGTRT_STAND_IN=network."""

import copy

import pytest
import torch

from debugtrt.network.errors import UndefinedResult
from debugtrt.network.layers import LAYERS
from network.converters import converting_double, double, squaring
from support import PATHS, RELEASE, InBlock, by_export, python

pytestmark = pytest.mark.nogpu
X = torch.tensor([[1.0, 3.0], [4.0, 5.0]])


@pytest.fixture(autouse=True)
def network_stands_in(stand_in, monkeypatch):
    monkeypatch.setenv("DEBUGTRT_STAND_IN", "network")


@pytest.mark.parametrize("path", PATHS)
def test_the_outputs_are_the_networks_and_so_show_a_wrong_converter(path):
    with converting_double(squaring):
        result = PATHS[path](InBlock(lambda x: double(x) + 1), [X])
    if path == "export":
        result = copy.deepcopy(result)(X)
    assert result.tolist() == [[2, 10], [17, 26]]


def test_engines_pass_sizes_and_values_to_pytorch_and_back():
    def function(x):
        return torch.lgamma(x.relu() + 1).reshape(x.shape[0] * 2) * 3, x.sum(0)

    rows = torch.export.Dim("rows", min=2, max=4)
    compiled = by_export(InBlock(function), [X], [{0: rows}])
    x = torch.rand(3, 2)
    torch.testing.assert_close(compiled(x), function(x))
    with pytest.raises(
        UndefinedResult, match=r"to \(4, 2\), and would refuse \(5, 2\)"
    ):
        compiled._run_on_acc_0(torch.rand(5, 2))


def test_a_node_that_cannot_be_evaluated_takes_pytorchs_value(monkeypatch, capsys):
    # TensorRT-RTX has no plugins, so a type of layer is made unknown instead.
    monkeypatch.delitem(LAYERS, "ELEMENTWISE")
    with converting_double(squaring):
        compiled = by_export(InBlock(lambda x: double(x.neg()).abs()), [X])
    assert compiled(X).tolist() == [[2, 6], [8, 10]]
    said = capsys.readouterr().err
    assert "double (network_tests.double.default) takes PyTorch's value" in said


@pytest.mark.skipif(RELEASE < (2, 15), reason="engines write into inputs from 2.15")
def test_a_cache_is_written_in_place():
    def write(cache, rows):
        cache[:, :, 1:2] = rows
        return cache.sum(2)

    rows = torch.ones(1, 2, 1, 8)
    compiled = by_export(InBlock(write), [torch.zeros(1, 2, 4, 8), rows])
    cache = torch.zeros(1, 2, 4, 8)
    assert compiled(cache, rows).unique().tolist() == [1]
    assert cache[0, 0, :, 0].tolist() == [0, 1, 0, 0]


def test_debugtrt_run_respects_the_variable_and_says_what_ran(tmp_path):
    (tmp_path / "program.py").write_text(
        "import torch\n"
        "from network.converters import converting_double, double, squaring\n"
        "from support import InBlock, by_export\n"
        "x = torch.tensor([3.0])\n"
        "with converting_double(squaring):\n"
        "    print('got', by_export(InBlock(double), [x])(x).item())\n"
    )
    done = python("-m", "debugtrt", "run", "program.py", cwd=tmp_path)
    assert "got 9.0" in done.stdout, done.stderr
    assert "network runs on the CPU in its place" in done.stderr
    assert "PyTorch stands in" not in done.stderr


def test_a_wrong_value_of_the_variable_lists_the_right_ones(monkeypatch):
    monkeypatch.setenv("DEBUGTRT_STAND_IN", "netwrok")
    with pytest.raises(ValueError, match="Set it to 1, network or 0"):
        by_export(InBlock(torch.relu), [X])
