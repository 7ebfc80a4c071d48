"""What the page is given is what `query` says."""

import itertools

import pytest

from debugtrt.query.diff import diff
from debugtrt.query.trace import ancestry, explain_node
from debugtrt.render.data import pack
from debugtrt.render.layout import SIZES

RECORDINGS = ["resnet", "deep", "failed", "branching"]


def distinct_stages(compile_):
    return list({id(stage.graphs): stage for stage in compile_.stages}.values())


def drawn(data, group):
    for item in data["groups"][group][2]:
        yield from drawn(data, ~item) if item < 0 else [item]


@pytest.mark.parametrize("name", RECORDINGS)
def test_every_node_is_drawn_once_in_its_graph(recorded, name):
    compile_ = recorded(name).compile()
    data = pack(compile_)
    for stage, packed in zip(compile_.stages, data["stages"], strict=True):
        graphs = data["states"][packed["state"]]
        found = {path: sorted(drawn(data, top)) for path, top, _ in graphs}
        ids = {p: sorted(n.id for n in compile_.graph(stage, p)) for p in stage.graphs}
        assert found == ids


@pytest.mark.parametrize("name", RECORDINGS)
def test_edges_are_those_of_the_graph(recorded, name):
    compile_ = recorded(name).compile()
    data = pack(compile_)

    def check(group, stage):
        _, layout, items, *_ = data["groups"][group]
        inside = [list(drawn(data, ~item)) if item < 0 else [item] for item in items]
        box_of = {node: box for box, nodes in enumerate(inside) for node in nodes}
        expected = {
            (box_of[source], box)
            for node, box in box_of.items()
            for source in compile_.node(node, stage).inputs
            if box_of.get(source, box) != box
        }
        edges = {edge[:2] for edge in data["layouts"][layout].edges}
        assert {edge for edge in edges if max(edge) < len(items)} == expected
        for item in items:
            if item < 0:
                check(~item, stage)

    for stage in distinct_stages(compile_):
        for _, top, _ in data["states"][data["stages"][stage.index]["state"]]:
            check(top, stage.index)


@pytest.mark.parametrize("name", RECORDINGS)
def test_edges_run_down_and_pass_through_no_box(recorded, name):
    for boxes, edges in pack(recorded(name).compile())["layouts"]:
        for tail, head, crossings in edges:
            rows = range(boxes[tail][1] + 1, boxes[head][1])
            assert rows.start <= rows.stop
            for row, x in zip(rows, crossings, strict=True):
                beside = [(kind, at) for kind, level, at in boxes if level == row]
                assert all(abs(x - at) >= SIZES[kind][0] / 2 - 1 for kind, at in beside)


@pytest.mark.parametrize("name", RECORDINGS)
def test_lineage_is_that_of_why(recorded, name):
    compile_ = recorded(name).compile()
    data = pack(compile_)
    for node, row in enumerate(data["lineage"]):
        parents, generations, erased, heirs, layers, _ = row
        why = explain_node(compile_, node).data
        assert parents == [parent["id"] for parent in why["parents"]]
        assert generations == len(ancestry(compile_, node)) - 1
        assert (None if erased < 0 else erased) == why["erased_by"]
        assert [compile_.node(heir).name for heir in heirs] == why["became"]
        assert [data["layers"][n][2] for n in layers] == [
            x["name"] for x in why["layers"]
        ]


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_rows_about_a_node_are_those_of_why(recorded, name):
    compile_ = recorded(name).compile()
    data = pack(compile_)

    def words(row):
        label, *pieces = (
            data["strings"][piece if isinstance(piece, int) else piece[0]]
            for piece in data["rows"][row]
        )
        return label, "".join(pieces)

    for node, (code, place, history) in enumerate(data["answers"]):
        rows = explain_node(compile_, node).rows
        said = [
            row for row in rows if row[1] and row[0] not in ("call", "value", "layer")
        ]
        assert list(map(words, [*code, *history, *place])) == said


def test_any_two_stages_differ_as_diff_says(recorded):
    compile_ = recorded("resnet").compile()
    history = pack(compile_)["history"]

    def look(node, stage):
        return [row[9] for row in history[node] if row[0] <= stage.index][-1]

    for pair in itertools.permutations(distinct_stages(compile_), 2):
        old, new = ({node.id for node in compile_.nodes(stage)} for stage in pair)
        edited = {n for n in old & new if look(n, pair[0]) != look(n, pair[1])}
        assert edited == {edit.after.id for edit in diff(compile_, *pair).edited}


def test_a_module_called_twice_is_two_groups(recorded):
    data = pack(recorded("several").compile(2))
    ((_, top, _),) = data["states"][0]
    labels = [data["groups"][~item][0] for item in data["groups"][top][2] if item < 0]
    assert labels.count("step") == 2
