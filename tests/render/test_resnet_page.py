"""Click through the report of a ResNet-18 that compiled into nine engines."""

import itertools

import pytest

from render.reading import box, current_stage, find, group, in_sight, lit, stage_row

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def recording(visit):
    return visit("resnet")


@pytest.fixture
def compile_(recording):
    return recording.compile()


def test_unchanged_stages_are_folded_and_counts_are_those_of_stages(page, recording):
    stages = recording.stages()[0]["stages"]
    quiet = recording.compile().stage("remove_detach")
    expect(stage_row(page, quiet)).to_have_count(0)
    for fold in page.locator(".fold").all():
        fold.click()
    rows = page.locator(".stage").all_inner_texts()
    assert len(rows) == len(stages)
    for stage, row in zip(stages[1:], rows[1:], strict=True):
        counts = zip("+−~", map(stage.get, ("added", "removed", "edited")), strict=True)
        shown = [word for word in row.split() if word[0] in "+−~"]
        assert shown == [f"{sign}{count}" for sign, count in counts if count]


def test_every_listed_stage_shows_in_every_view(page, compile_):
    keys = page.locator(".stage").evaluate_all("all => all.map(e => e.dataset.key)")
    for view, shown in (("1", ".box"), ("2", ".box, .empty"), ("3", ".change, .empty")):
        page.keyboard.press(view)
        for key in keys:
            page.locator(f'.stage[data-key="{key}"]').dispatch_event("click")
            assert current_stage(page) == int(key)
            assert page.locator("#view").locator(shown).count()


def test_groups_open_and_no_boxes_overlap(page, compile_):
    expect(box(page, "x")).to_contain_text("(1, 3, 64, 64)@float32")
    expect(box(page, "conv2d_1")).to_have_count(0)
    group(page, "layer1").click()
    assert in_sight(group(page, "layer1.0"))
    group(page, "layer1.0").click()
    expect(box(page, "conv2d_1")).to_contain_text("(1, 8, 16, 16)@float32")

    while (closed := page.locator('.face[aria-expanded="false"]')).count():
        closed.first.dispatch_event("click")
    assert page.locator(".box[data-node]").count() == len(
        compile_.graph(compile_.stages[0])
    )
    rects = page.locator(".plate").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect().toJSON())"
    )
    for a, b in itertools.combinations(rects, 2):
        across = a["left"] < b["right"] and b["left"] < a["right"]
        assert not (across and a["top"] < b["bottom"] and b["top"] < a["bottom"])
    page.get_by_role("button", name="Collapse").click()
    expect(box(page, "conv2d_1")).to_have_count(0)


def test_pan_and_zoom(page, compile_):
    start = box(page, "x").bounding_box()
    page.mouse.move(start["x"] + 20, start["y"] + 20)
    page.mouse.down()
    page.mouse.move(start["x"] + 70, start["y"] + 50, steps=3)
    page.mouse.up()
    moved = box(page, "x").bounding_box()
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx(
        (50, 30), abs=1
    )
    assert lit(page) == []
    page.get_by_role("button", name="Zoom in").click()
    assert box(page, "x").bounding_box()["width"] > start["width"] * 1.2
    page.get_by_role("button", name="Fit").click()
    assert in_sight(box(page, "x")) and in_sight(box(page, "output"))


def test_the_selection_follows_a_node_from_source_line_to_layer(page, recording):
    compile_, why = recording.compile(), recording.why("convolution").to_dict()
    box(page, "conv2d").click()
    details = page.locator("#details")
    expect(details).to_contain_text(why["source"])
    expect(details).to_contain_text(why["layers"][0]["name"])
    fate = dict(recording.why("conv2d").rows)["fate"]
    expect(details.locator(".history")).to_contain_text(fate)
    expect(page.locator(".line.lit")).to_contain_text(why["source_text"])

    for stage in (compile_.stage("decomposition"), compile_.stages[-1]):
        stage_row(page, stage).click()
        assert lit(page) == ["convolution"] and in_sight(box(page, "convolution"))
    box(page, "convolution").click()
    expect(details).to_contain_text("TensorRT, _run_on_acc_0")
    stage_row(page, compile_.stages[0]).click()
    assert lit(page) == ["conv2d"]
    details.locator(".history").get_by_role(
        "button", name="decomposition"
    ).first.click()
    assert current_stage(page) == compile_.stage("decomposition").index


def test_a_source_line_or_a_layer_lights_up_its_nodes(page, compile_):
    page.locator("button.line", has_text="self.fc(").click()
    nodes = compile_.graph(compile_.stages[0])
    assert lit(page) == [
        n.name for n in nodes if n.source and "self.fc(" in n.source.text
    ]

    layer = [layer for stage in compile_.stages for layer in stage.layers][20]
    page.locator('#list-tabs [data-key="layer"]').click()
    page.locator("button.layer").get_by_text(layer.name, exact=True).click()
    name = compile_.node(layer.node, current_stage(page)).name
    assert lit(page) == [name] and in_sight(page.locator(".box.lit"))


def test_a_diff_is_marked_by_signs_and_lists_what_diff_lists(page, recording):
    stage = recording.compile().stage("decomposition")
    stage_row(page, stage).click()
    page.get_by_role("button", name="Diff", exact=True).click()
    expect(page.locator('.box.erased[data-node="conv2d"] .badge')).to_have_text("−")
    expect(page.locator('.box.created[data-node="convolution"] .badge')).to_have_text(
        "+"
    )
    expect(page.locator('.box.edited[data-node="relu"] .badge')).to_have_text(
        ["~", "~"]
    )
    page.get_by_role("button", name="Next change").click()
    assert lit(page) == ["conv2d", "convolution"]

    page.get_by_role("button", name="Text diff").click()
    last = recording.compile().stages[-1].index
    for base in (stage.index - 1, last):
        page.get_by_label("Against").select_option(str(base))
        delta = recording.diff(base, stage.index)
        delta["edited"] = [edit["after"] for edit in delta["edited"]]
        for mark in ("created", "erased", "edited"):
            while page.locator("#view .more").count():
                page.locator("#view .more").click()
            rows = page.locator(f".change.{mark}").evaluate_all(
                "all => all.map(e => [+e.dataset.id, e.textContent])"
            )
            assert sorted(dict(rows)) == sorted(node["id"] for node in delta[mark])
            assert all(node["call"] in dict(rows)[node["id"]] for node in delta[mark])


def test_partitions_are_in_order_with_reasons_and_advice(page, compile_):
    report = compile_.report
    page.get_by_role("button", name="Partitions").click()
    expect(page.locator(".segment > .links .code")).to_have_text(
        [s.name for s in report.segments]
    )
    expect(page.locator(".segment.tensorrt")).to_have_count(9)
    expect(page.locator("#view")).to_contain_text(
        f"min_block_size={report.advice[0].min_block_size}"
    )
    fallback = report.fallbacks[1]
    page.locator(".segment").get_by_role(
        "button", name=fallback.node, exact=True
    ).click()
    assert lit(page) == [fallback.node]
    expect(page.locator("#details")).to_contain_text(
        f"PyTorch, {fallback.segment}: {fallback.reason}"
    )


def test_search(page, compile_):
    layer = next(iter(compile_.layers.values()))[0]
    source = compile_.node(layer.node).source
    for query, title in {
        "%relu_9": "relu_9",
        "torch.ops.aten.add.Tensor": "aten.add.Tensor",
        "layer3": "layer3",
        str(source): str(source),
        layer.name: layer.name,
        f"Error Code 4: Internal Error ({layer.name}: bad)": layer.name,
        "While executing %relu_3 : call_function(args = (%add_1,))": "relu_3",
    }.items():
        find(page, query)
        expect(page.locator("#details h2")).to_have_text(title)
        assert in_sight(page.locator(".box.lit").first)
    page.fill("#search", "no such thing (")
    expect(page.locator("#hits")).to_contain_text("Nothing")


def test_keys(page, compile_):
    page.keyboard.press("/")
    page.keyboard.type("relu")
    page.keyboard.press("Enter")
    for key, name in (
        ("ArrowUp", "batch_norm"),
        ("ArrowDown", "relu"),
        ("ArrowRight", "max_pool2d"),
    ):
        page.keyboard.press(key)
        assert lit(page) == [name]
    page.keyboard.press("j")
    assert current_stage(page) > 0
    page.keyboard.press("k")
    page.keyboard.press("Escape")
    assert (current_stage(page), lit(page)) == (0, [])
    group(page, "layer1").focus()
    for expanded in ("true", "false"):
        page.keyboard.press("Enter")
        expect(group(page, "layer1")).to_have_attribute("aria-expanded", expanded)
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_links_and_back(page, compile_):
    stage_row(page, compile_.stages[-1]).click()
    find(page, "add_3")
    link = page.url
    page.go_back()
    expect(page.locator(".box.lit")).to_have_count(0)
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator(".box.lit")).to_have_attribute("data-node", "add_3")
    assert current_stage(page) == compile_.stages[-1].index
    page.goto(link.partition("#")[0] + "#compile=7&stage=999&view=x&base=-1&node=99999")
    expect(page.get_by_role("status")).to_contain_text(
        "no compile=7, stage=999, view=x, base=-1, node=99999,"
    )
    page.keyboard.press("j")
    expect(page.get_by_role("status")).to_have_count(0)


def test_themes(page, compile_, browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright can't set the system's theme in a stock Firefox")
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(body).not_to_have_css("background-color", "rgb(255, 255, 255)")
    page.get_by_role("button", name="Light").click()
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
