"""Whose line a node gets: the user's before a library's, and never that of its own user."""

import pytest
import torch
from torch import nn

import debugtrt
import models
from support import PATHS, Events, by_export, line_of


def test_the_users_line_stands_beside_the_librarys(tmp_path):
    by_export(*models.bert(), graph_hooks=debugtrt.Recorder(tmp_path), dryrun=True)
    recording, mine = debugtrt.load(tmp_path), line_of(models.FirstOutput, "self.net(x")
    answer = recording.why("gelu")
    rows = dict(answer.rows)
    assert rows["your code"].startswith(mine) and mine in answer.headline
    assert rows["library"].startswith(f"transformers: {answer.data['source']}")
    assert len(answer.data["stack"]) > 3
    for line in answer.data["stack"]:
        found = recording.why(f"{line['file']}:{line['line']}").to_dict()
        assert "gelu" in [node["name"] for node in found.get("nodes", [found])]


def relu_in_place(self, x):
    return self.act(x)


def add_in_place(self, x):
    x += 1
    return x


def assign_a_slice(self, x):
    x[:2] = x[2:] * 2
    return x


class Head(nn.Module):
    def __init__(self, mutate, flatten):
        super().__init__()
        self.first, self.act = nn.Linear(3, 3), nn.ReLU(inplace=True)
        self.flatten, self.last = flatten, nn.Linear(6, 2)
        self.mutate = mutate

    def forward(self, x):
        x = self.mutate(self, self.first(x))
        x = self.flatten(x) if self.flatten else x.view(4, 6)
        return self.last(x)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("mutate", "flatten"),
    [(relu_in_place, None), (add_in_place, None), (assign_a_slice, nn.Flatten())],
)
def test_a_view_after_an_in_place_op_keeps_its_own_origin(
    mutate, flatten, path, stand_in, tmp_path
):
    events = Events()
    hooks = [debugtrt.Recorder(tmp_path), events]
    PATHS[path](Head(mutate, flatten), [torch.ones(4, 2, 3)], graph_hooks=hooks)
    recording = debugtrt.load(tmp_path)
    compile_, module = recording.compile(), "flatten" if flatten else ""
    (view,) = (
        node
        for node in compile_.nodes(compile_.stages[-1])
        if node.op == "call_function" and node.value == "(4, 6)@float32"
    )
    assert (view.module, str(view.source)) == (module, line_of(Head, "x.view("))
    assert "linear" not in str(recording.why(f"{view.name}@{len(events) - 1}").rows)
    (layers,) = (info.layers for info in events if info.is_build)
    assert all(f"[{module}/" in layer.name for layer in layers[view.name])
