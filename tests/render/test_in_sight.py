"""What the user asked for stays in sight, with any window and without a mouse."""

import pytest

from debugtrt.render.layout import SIZES, Shape, lay_out
from render.reading import (
    box,
    current_stage,
    find,
    focused,
    group,
    in_sight,
    lit,
    stage_row,
)

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect


def width_of(locator):
    return locator.bounding_box()["width"]


def test_an_opened_group_comes_into_view(page, visit):
    visit("resnet")
    group(page, "layer2").click()
    group(page, "layer2.0").click()
    assert all(in_sight(box(page, name)) for name in ("conv2d_5", "batch_norm_5"))
    expect(page.locator(".trail button")).to_have_text(["layer2", "0"])


@pytest.mark.slow
def test_titles_stay_in_sight_and_the_trail_leads_back(page, visit):
    visit("deep")
    find(page, "linear_20")
    label = "net.encoder.layer.3.attention.self"
    expect(page.locator(".trail button").last).to_have_attribute("title", label)
    page.locator(".trail button").last.click()
    page.locator(".canvas").hover()
    page.mouse.wheel(300, 0)
    page.wait_for_function(
        "frame => frame.getBoundingClientRect().x < 0",
        arg=group(page, label).element_handle(),
    )
    assert in_sight(group(page, label).locator("text"))


def test_an_input_of_every_layer_takes_one_lane():
    layers = range(1, 21)
    edges = (*((0, box) for box in layers), *((box, box + 1) for box in layers[:-1]))
    boxes, routes = lay_out(Shape(("in", *["op"] * 20), edges))
    assert [route[:2] for route in routes] == list(edges)
    xs = [x for *_, crossings in routes for x in crossings] + [x for *_, x in boxes]
    assert max(xs) - min(xs) < SIZES["op"][0]


@pytest.mark.slow
def test_a_search_brings_the_selected_node_back_at_a_readable_size(page, visit):
    visit("resnet")
    find(page, "relu_9")
    page.locator(".canvas").hover()
    page.mouse.wheel(0, 3000)
    expect(box(page, "relu_9")).not_to_be_in_viewport()
    find(page, "relu_9")
    assert in_sight(box(page, "relu_9"))
    page.keyboard.press("f")
    assert width_of(box(page, "relu_9")) < 120
    find(page, "relu_9")
    assert in_sight(box(page, "relu_9")) and width_of(box(page, "relu_9")) > 150


@pytest.mark.slow
def test_the_panes_of_a_diff_move_together(page, visit, recorded):
    stage = recorded("resnet").compile().stage("decomposition")
    visit("resnet", f"stage={stage.index}&view=diff")
    find(page, "relu")
    sides = box(page, "relu").locator(".plate").all()

    def places():
        pairs = zip(sides, page.locator(".canvas").all(), strict=True)
        found = [(own.bounding_box(), pane.bounding_box()) for own, pane in pairs]
        return [(a["x"] - b["x"], a["y"] - b["y"], a["width"]) for a, b in found]

    start = places()
    sides[0].hover()
    page.mouse.down()
    page.mouse.move(600, 250, steps=2)
    page.mouse.up()
    page.keyboard.press("+")
    assert places()[0] == pytest.approx(places()[1], abs=2)
    assert places()[1] != pytest.approx(start[1], abs=10)
    group(page, "layer3").first.dispatch_event("click")
    expect(group(page, "layer3.0")).to_have_count(2)

    find(page, "_native_batch_norm_legit_no_training_1")
    shown = page.locator(".box.lit .line0").last
    expect(shown).to_have_text("_native_batch_norm_legit_no_training_1")
    assert in_sight(shown)


@pytest.mark.slow
def test_the_text_diff_goes_to_a_late_row(page, visit, recorded):
    stage = recorded("deep").compile().stage("decomposition").index
    created = recorded("deep").diff(stage)["created"]
    late, early = created[-1]["id"], created[0]["id"]
    visit("deep", f"stage={stage}&view=text&node={late}")
    expect(page.locator(f'.change[data-id="{late}"]')).to_be_in_viewport()
    page.evaluate(f"location.hash = 'stage={stage}&view=text&node={early}'")
    expect(page.locator(f'.change[data-id="{early}"]')).to_be_in_viewport()
    page.locator(".change").last.click()
    page.get_by_role("button", name="Next change").click()
    expect(page.get_by_role("button", name="300 earlier…")).to_have_count(1)
    expect(page.locator(".change").first).to_contain_class("lit")


@pytest.mark.slow
def test_against_lasts_for_one_stage_and_a_backwards_diff_says_so(page, visit):
    compile_ = visit("resnet", "stage=0&view=text").compile()
    last = compile_.stages[-1].index
    page.get_by_label("Against").select_option(str(last))
    page.get_by_role("button", name="Turn it round").click()
    assert current_stage(page) == last
    expect(page.get_by_label("Against")).to_have_value("0")
    stage_row(page, compile_.stage("decomposition")).click()
    expect(page.get_by_label("Against")).to_have_value("")


@pytest.mark.slow
def test_half_a_screen(page, visit):
    page.set_viewport_size({"width": 640, "height": 800})
    visit("broken_up", "view=graph")
    assert width_of(page.locator(".canvas")) == 640 and in_sight(box(page, "topk"))
    for control in page.locator("#bar button, header > *:visible").all():
        expect(control).to_be_in_viewport(ratio=0.99)
    page.get_by_role("button", name="Stages").click()
    expect(page.locator(".stage").first).to_be_visible()


@pytest.mark.slow
def test_panels_fold_and_resize(page, visit):
    visit("resnet")
    page.locator("#grip-side").hover()
    page.mouse.down()
    page.mouse.move(880, 400)
    page.mouse.up()
    assert width_of(page.locator("aside")) == pytest.approx(400, abs=1)
    page.locator("#grip-side").press("ArrowRight")
    assert width_of(page.locator("aside")) < 390 and lit(page) == []
    page.keyboard.press("[")
    page.keyboard.press("]")
    assert width_of(page.locator(".canvas")) == 1280


@pytest.mark.slow
def test_arrows_cross_the_edges_of_engines(page, visit, recorded):
    last = recorded("resnet").compile().stages[-1].index
    visit("resnet", f"stage={last}")
    find(page, "add")
    for key, name in (("ArrowDown", "relu_2"), ("ArrowUp", "add")):
        page.keyboard.press(key)
        assert lit(page) == [name] and focused(page) == name
    page.keyboard.press("ArrowUp")
    expect(page.locator("#details")).to_contain_text("TensorRT, _run_on_acc_0")
    expect(page.locator("#details .call")).to_contain_text("%_native_batch_norm")

    for start, key, end in (
        ("x", "ArrowDown", "convolution"),
        ("linear", "ArrowDown", "output"),
        ("add_7", "ArrowRight", "relu_16"),
    ):
        find(page, start)
        page.keyboard.press(key)
        assert lit(page) == [end]
    find(page, "add_7")  # whose input is one of its engine's two results
    for key in ("ArrowUp", "ArrowDown"):
        page.keyboard.press(key)
    assert lit(page) == ["add_7"]

    box(page, "_run_on_acc_16").locator(".face").dispatch_event("click")
    box(page, "_run_on_acc_16").locator(".face").dispatch_event("click")
    page.keyboard.press("ArrowDown")
    assert lit(page) == ["relu_16"]


@pytest.mark.slow
def test_the_focus_goes_from_a_link_to_its_box_and_shows(page, visit):
    visit("resnet")
    find(page, "relu")
    page.locator("#details").get_by_role("button", name="batch_norm").press("Enter")
    assert focused(page) == "batch_norm"
    expect(box(page, "batch_norm").locator(".ring")).to_be_visible()
    expect(box(page, "relu").locator(".ring")).to_be_hidden()


@pytest.mark.slow
def test_two_fingers_zoom_about_the_point_between_them(page, visit, browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium's protocol has touches with two fingers")
    visit("resnet")

    def middle_and_width():
        found = box(page, "relu").locator(".plate").bounding_box()
        x, y, width, height = map(found.get, ("x", "y", "width", "height"))
        return x + width / 2, y + height / 2, width

    x, y, width = middle_and_width()
    screen = page.context.new_cdp_session(page)
    for kind, gap in (("Start", 40), ("Move", 60), ("Move", 80), ("End", None)):
        points = (
            [{"x": x + s * gap, "y": y, "id": s + 1} for s in (-1, 1)] if gap else []
        )
        screen.send(
            "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
        )
    assert middle_and_width() == pytest.approx((x, y, 2 * width), abs=4)
