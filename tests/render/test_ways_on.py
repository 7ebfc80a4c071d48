"""Searching, links and the keyboard lead where the reader expects."""

import pytest

from programs import exported
from render.reading import current_stage, find, lit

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
