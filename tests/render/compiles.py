"""The compiles that the report's tests record."""

import contextlib
import os
from unittest import mock

import pytest
import torch
from torch import nn

import debugtrt
import models
import troubles
from support import DEVICE, InBlock, by_export, extra_pass
from verifying import COSINE, as_cosine, converter_for, ramp, wave

MARKUP = "</script><img src=x onerror=alert(1)><!--"


def resnet():
    by_export(*models.resnet(), torch_executed_ops={"torch.ops.aten.add.Tensor"})


def deep():
    """More layers than one group holds, and constants to fold."""
    by_export(*models.bert(20), dryrun=True)


def failed():
    with pytest.raises(Exception, match=r"."):
        by_export(*troubles.in_a_lazily_checked_layer())


def unbuildable():
    with contextlib.suppress(Exception):  # later releases build it
        by_export(*troubles.in_the_build())


def several():
    by_export(*troubles.four_fallbacks(), **troubles.FOUR_FALLBACKS, dryrun=True)
    failed()
    by_export(*models.shared(), dryrun=True)


def branching():
    def choose(x):
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), [x])

    by_export(InBlock(choose), [torch.ones(3)], dryrun=True)


def sound():
    by_export(InBlock(_gain), [torch.ones(4)], dryrun=True)


def _gain(x):
    return x.exp().sin() * 3


def miscompiled():
    def sine_to_cosine(gm, settings):
        for node in gm.graph.nodes:
            if node.target is torch.ops.aten.sin.default:
                node.target = torch.ops.aten.cos.default
        gm.recompile()
        return gm

    with extra_pass(sine_to_cosine), debugtrt.hooks(debugtrt.Verify(collect=True)):
        by_export(InBlock(_gain), [torch.ones(4)], dryrun=True)


def stopped_by_verify():
    with extra_pass(COSINE), pytest.raises(debugtrt.VerificationError):
        by_export(
            InBlock(wave), [ramp(4)], dryrun=True, graph_hooks=[debugtrt.Verify()]
        )


def wrong_converter():
    sine = torch.ops.aten.sin.default
    with converter_for(sine, as_cosine), pytest.raises(debugtrt.VerificationError):
        by_export(InBlock(wave), [ramp(4)], graph_hooks=[debugtrt.Verify()])


def early_finding():
    miscompiled()
    by_export(*models.shared(), dryrun=True)


def overflowing():
    def scale(x):
        wide = x.float().pow(2).sqrt().half()
        return wide * torch.rsqrt((x * x).mean())

    x = torch.tensor([-3.0, 300.0], dtype=torch.float16)
    check = debugtrt.CheckPrecision(collect=True)
    by_export(InBlock(scale), [x], dryrun=True, graph_hooks=[check])


def broken_up():
    """Four graphs: two with a `relu`, and two that fail with the same first line."""

    def steps(x):
        low = x.relu() + 1
        torch._dynamo.graph_break()
        return low.relu() + 2

    def top(votes):
        return votes.tanh().topk(3).values * 5

    def best(votes):
        return votes.sigmoid().topk(2).values * 7

    torch._dynamo.reset()
    go_on = torch._dynamo.config.patch(suppress_errors=True)
    with mock.patch.dict(os.environ, DEBUGTRT_STAND_IN="1"), go_on:
        for function in (steps, top, best):
            options = {"min_block_size": 1}
            compiled = torch.compile(function, backend="tensorrt", options=options)
            compiled(torch.randn(20, device=DEVICE))
    torch._dynamo.reset()


class _Commented(nn.Module):
    def forward(self, x):
        secret_recipe = x.exp()  # </script><img src=x onerror=alert(1)><!--
        return secret_recipe.sin()


def markup():
    """Fails in a pass, with an error that quotes the model's code as a traceback does."""

    def refuse(gm, settings):
        (node,) = gm.graph.find_nodes(
            op="call_function", target=torch.ops.aten.sin.default
        )
        raise RuntimeError(f"no sine {MARKUP}\n{node.meta['stack_trace']}")

    model = nn.Sequential()
    model.add_module(MARKUP, _Commented())
    with extra_pass(refuse), pytest.raises(RuntimeError):
        by_export(model, [torch.ones(2)])
