"""Searching, links and the keyboard lead where the reader expects."""

import pytest
import torch

from programs import by_dynamo, exported
from render.reading import box, current_stage, find, group, in_sight, lit
from support import extra_pass

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect

SPLIT = "def block(x):\n    return x.square().lgamma().sin().cos()\n"


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("split"), SPLIT, dryrun=False)


def test_a_split_model_says_so_where_it_opens(page, visit, split):
    visit(split)
    expect(page.locator("#banner")).to_contain_text("3 of 4, in 2 TRT engine(s)")
    page.get_by_role("button", name="See why.").click()
    expect(page.locator("#view")).to_contain_text("no_converter")


def test_a_failed_compiles_engines_were_only_planned(page, visit):
    visit("failed", "stage=0&view=partitions")
    expect(page.locator("#view h2")).to_contain_text("As planned")


def test_finding_an_erased_node_stays_in_the_diff(page, visit, split):
    stage = split.compile().stage("decomposition").index
    visit(split, f"stage={stage}&view=diff")
    find(page, "square")
    expect(page.locator("#details h2")).to_have_text("square")
    assert current_stage(page) == stage and "square" in lit(page)


def test_a_kernel_is_found_by_its_name_and_by_its_module(page, visit, split):
    visit(split)
    engine = split.kernels()["engines"][-1]
    number, kernel = next((n, k) for n, k in enumerate(engine["kernels"]) if k["nodes"])
    find(page, kernel["name"])
    expect(page.locator("#details")).to_contain_text(
        f"{engine['engine']}, kernel {number}"
    )
    find(page, "block")
    expect(page.locator("#details dt")).to_have_text("kernels")


def test_a_graph_break_is_found_by_its_reason(page, visit):
    reason = visit("broken_up", "stage=0").summary()["breaks"][0]["reason"]
    find(page, reason)
    expect(page.locator("#view .run")).to_contain_text(reason)


def test_a_list_is_one_tab_stop_and_a_key_reaches_the_panel(page, visit, split):
    visit(split, "stage=0")
    for rows in ("#stages", "#list"):
        expect(page.locator(f'{rows} button[tabindex="0"]')).to_have_count(1)
    page.locator("#theme").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#stages button").nth(1)).to_be_focused()
    page.keyboard.press("d")
    expect(page.locator("#details")).to_be_focused()


def test_up_from_an_engines_result_leads_to_its_own_maker(page, visit, tmp_path):
    source = "def block(x):\n    return x.sin().lgamma(), x.cos().lgamma()\n"
    recording = exported(tmp_path, source)
    compile_ = recording.compile()
    stage = compile_.stage("partition")
    results = [n for n in compile_.graph(stage) if n.target.endswith("getitem")]
    makers = []
    for result in results:
        visit(recording, f"stage={stage.index}")
        box(page, result.name).locator(".face").dispatch_event("click")
        page.keyboard.press("ArrowUp")
        expect(page.locator("#details h2")).not_to_have_text(result.name)
        makers += lit(page)
    assert sorted(makers) == ["cos", "lgamma", "lgamma_1", "sin"]


def test_an_engines_result_has_the_value_and_the_line_of_its_maker(
    page, visit, tmp_path
):
    source = """
        def block(x):
            a = x.sin()
            b = x.sum(0)
            return a.lgamma() + b.lgamma()
    """
    recording = exported(tmp_path, source)
    last = recording.compile().stages[-1]
    said = [
        recording.why(f"{name}@{last.index}").data for name in ("getitem", "getitem_1")
    ]
    assert {(x["value"], x["source"], x["parents"][0]["name"]) for x in said} == {
        ("(2, 4)@float32", "model.py:2", "sin"),
        ("(4,)@float32", "model.py:3", "sum_1"),
    }
    visit(recording, f"stage={last.index}&node={said[0]['id']}")
    expect(box(page, "getitem")).to_contain_text(said[0]["value"])
    expect(page.locator("#details")).to_contain_text(said[0]["source"])


def test_recompiles_are_told_apart(page, visit, stand_in, tmp_path):
    source = """
        class Scale(torch.nn.Module):
            def forward(self, x, up, down):
                return x * 2 if up else x * 3 if down else x * 4
        block = Scale()
    """
    calls = [((4,), False, False), ((4,), False, True), ((4,), True, True)]
    recording = visit(by_dynamo(tmp_path, source, calls))
    assert {c.title for c in recording.compiles} == {"Scale.forward (model.py:2)"}
    guards = [event["reason"] for event in recording.summary()["recompiles"]]
    assert len(set(guards)) == 2
    expect(page.locator("tr:has(td):not(.event)")).to_have_count(2)
    for number, guard in enumerate(guards, 1):
        row = page.locator(".event").nth(number - 1)
        expect(row).to_contain_text(f"Scale.forward, as #{number}: {guard}")
        expect(page.locator(f'#compiles [value="{number}"]')).to_contain_text(guard)


@pytest.mark.parametrize(
    ("stage", "nodes"),
    [
        ("decomposition", ["conv2d_5", "convolution_5"]),
        ("partition", ["convolution_5", "convolution_5"]),
    ],
)
def test_an_opened_group_comes_into_view_on_both_sides(
    page, visit, recorded, stage, nodes
):
    visit(
        "resnet", f"stage={recorded('resnet').compile().stage(stage).index}&view=diff"
    )
    panes = page.locator(".canvas").all()
    for label in ("layer2", "layer2.0"):
        group(panes[0], label).dispatch_event("click")
    assert in_sight(box(panes[1], nodes[1])) and box(panes[0], nodes[0]).count()


def test_a_graph_that_drifts_sideways_opens_on_its_start(page, visit, recorded):
    page.set_viewport_size({"width": 1280, "height": 720})
    visit("resnet", f"stage={recorded('resnet').compile().stages[-1].index}")
    assert all(in_sight(box(page, name)) for name in ("x", "getitem", "getitem_1"))


def test_a_stage_has_as_many_nodes_as_the_terminal_says(page, visit, split):
    for stage in split.compile().stage("input"), split.compile().stage("partition"):
        visit(split, f"stage={stage.index}")
        own = len(split.compile().graph(stage))
        expect(page.locator("#bar .heading")).to_contain_text(f" · {own} nodes")
    expect(page.locator("#bar .heading")).to_contain_text("in subgraphs")


def test_an_edit_that_reads_the_same_says_what_differs(page, visit, tmp_path):
    def renew(gm, settings):
        (old,) = (node for node in gm.graph.nodes if node.name == "sin")
        with gm.graph.inserting_after(old):
            new = gm.graph.node_copy(old)
        old.replace_all_uses_with(new)
        gm.graph.erase_node(old)
        new.name, new.target = "sin", torch.ops.aten.tan.default
        gm.recompile()
        return gm

    with extra_pass(renew):
        recording = exported(tmp_path, "def block(x):\n    return x.sin().cos()\n")
    visit(recording, f"stage={recording.compile().stage('renew').index}&view=text")
    expect(page.locator(".was")).to_contain_text("another node by the same name: %sin")


@pytest.mark.parametrize("way", [(0, 9000), (0, -9000), (9000, 0), (-9000, 9000)])
def test_scrolling_stops_at_the_drawings_edge(page, visit, split, way):
    visit(split, "stage=0")
    canvas = page.locator(".canvas")
    canvas.dispatch_event("wheel", {"deltaX": way[0], "deltaY": way[1]})
    expect(canvas.locator("> g")).to_be_in_viewport()


def test_the_workaround_is_in_sight_in_a_low_window(page, visit):
    page.set_viewport_size({"width": 1280, "height": 600})
    visit("failed")
    workaround = page.locator('#banner dt:text("workaround") + dd')
    expect(workaround).to_be_in_viewport(ratio=1)
