"""The manual's recipe for testing a converter, run as it is printed."""

import re
import textwrap

import pytest
import torch

import debugtrt
from network.converters import converting_double, double, squaring
from support import ROOT, torch_tensorrt

pytestmark = pytest.mark.nogpu  # on a GPU, its tensors would have to be there


def adding(net, x):
    import tensorrt as trt

    return net.add_elementwise(x, x, trt.ElementWiseOperation.SUM)


@pytest.fixture
def recipe():
    page = (ROOT / "docsrc/network.rst").read_text(encoding="utf-8")
    (source,) = re.findall(r"   def test_my_converter.*\n(?:       .*\n)+", page)
    assert len(source.splitlines()) == 5
    names = {"torch": torch, "torch_tensorrt": torch_tensorrt, "debugtrt": debugtrt}
    names["my_op"] = double
    exec(textwrap.dedent(source), names)
    return names["test_my_converter"]


def test_it_passes_a_right_converter_and_fails_a_wrong_one(recipe):
    with converting_double(adding):
        recipe()
    wrong = pytest.raises(debugtrt.VerificationError, match=r"converters\.py:\d+")
    with converting_double(squaring), wrong:
        recipe()


def test_it_fails_if_the_converter_is_not_used(recipe):
    with pytest.raises(AssertionError):
        recipe()
