"""The compiles that the report's tests record."""

import pytest
import torch
from torch import nn

import debugtrt
import models
import troubles
from support import InBlock, by_export, extra_pass

MARKUP = "</script><img src=x onerror=alert(1)><!--"


def resnet():
    by_export(*models.resnet(), torch_executed_ops={"torch.ops.aten.add.Tensor"})


def deep():
    """More layers than one group holds, and constants to fold."""
    by_export(*models.bert(20), dryrun=True)


def failed():
    with pytest.raises(Exception, match=r"."):
        by_export(*troubles.in_a_lazily_checked_layer())


def several():
    by_export(*troubles.four_fallbacks(), **troubles.FOUR_FALLBACKS, dryrun=True)
    failed()
    by_export(*models.shared(), dryrun=True)


def branching():
    def choose(x):
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), [x])

    by_export(InBlock(choose), [torch.ones(3)], dryrun=True)


def miscompiled():
    def sine_to_cosine(gm, settings):
        for node in gm.graph.nodes:
            if node.target is torch.ops.aten.sin.default:
                node.target = torch.ops.aten.cos.default
        gm.recompile()
        return gm

    with extra_pass(sine_to_cosine), debugtrt.hooks(debugtrt.Verify(collect=True)):
        by_export(InBlock(lambda x: x.exp().sin() * 3), [torch.ones(4)], dryrun=True)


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
