"""The page opens on what went wrong, says it once, and shows it at the node."""

import pytest

from render.reading import box, current_stage, faults, find, group, lit

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect


def test_a_finding_in_an_earlier_graph_is_not_hidden(page, visit):
    recording = visit("early_finding")
    (finding,) = faults(recording.compile(0))
    page.get_by_role("button", name="Graph", exact=True).click()
    assert (current_stage(page), lit(page)) == (finding["index"], [finding["node"]])

    options = page.locator("#compiles option")
    expect(options.nth(1)).to_contain_text(
        f"{recording.compile(0).title} · ! 1 finding"
    )
    page.get_by_role("button", name="Summary").click()
    page.locator("#compiles").select_option("1")
    expect(page.locator("#view h2")).to_contain_text(recording.compile(1).title)
    expect(page.locator("#view")).to_contain_text("! 1 finding")


def test_a_fault_that_stopped_the_compile_is_told_once(page, visit):
    (finding,) = faults(visit("stopped_by_verify").compile())
    assert (current_stage(page), lit(page)) == (finding["index"], [finding["node"]])
    expect(page.locator(".stage", has_text="faulty")).to_have_count(1)
    for view in "15":
        page.keyboard.press(view)
        shown = page.locator("main").inner_text()
        assert shown.count(finding["message"]) == 1
        assert finding["was"] in shown and finding["now"] in shown


def test_right_and_wrong_values_stand_beside_the_layers(page, visit):
    recording = visit("wrong_converter")
    (finding,) = faults(recording.compile())
    section = page.locator("#details .layers")
    assert section.locator("dd").all_inner_texts() == [
        finding["right"],
        finding["wrong"],
    ]
    expect(section.locator(".suspect .link")).to_have_text(finding["layers"])
    listed = recording.why(finding["node"]).data["layers"]
    assert [layer["name"] for layer in listed] == finding["layers"]


def test_ranges_and_overflow_are_on_the_graph(page, visit):
    visit("overflowing")
    assert lit(page) == ["mul"]
    expect(box(page, "mul").locator(".gauge")).to_have_text("9 … 90000 overflow")
    expect(page.locator("#details")).to_contain_text("overflows float16")
    # The same numbers, in a node that the model keeps in float32.
    expect(box(page, "pow_1").locator(".gauge")).to_have_text("9 … 90000")
    group(page, "block").click()
    expect(page.locator('[data-group="block"] .gauge')).to_contain_text("overflow")


@pytest.mark.slow
def test_a_node_has_its_call_stack(page, visit):
    why = visit("deep").why("gelu").data
    find(page, "gelu")
    page.get_by_text("outermost first").click()
    lines = [f"{x['file'].rpartition('/')[2]}:{x['line']}" for x in why["stack"]]
    assert len(lines) > 3
    expect(page.locator(".calls .link")).to_have_text(lines)
    expect(page.locator("#details dd").nth(2)).to_contain_text(why["user_source"])
    page.locator(".calls .link").nth(-2).click()
    assert "gelu" in lit(page)
