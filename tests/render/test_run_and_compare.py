"""The run's summary as the first screen, and two recordings side by side."""

import pytest

from debugtrt.cli import main
from debugtrt.render.html import render
from programs import exported
from render.compiles import MARKUP
from render.reading import box, current_stage, find, in_sight, lit

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def compare(page, recorded, tmp_path):
    """Open the page of two recordings, or named ones, and return what `compare` says."""

    def open_page(*names):
        before, after = (recorded(x) if isinstance(x, str) else x for x in names)
        file = tmp_path / "page.html"
        arguments = ["compare", before.path, after.path, "-o", file]
        assert main(list(map(str, arguments))) == 0
        page.goto(file.as_uri())
        page.locator("body[data-ready]").wait_for()
        return before.compare(after)

    return open_page


def test_several_graphs_open_on_the_summary(page, visit):
    recording = visit("broken_up")
    summary, why = recording.summary(), recording.why()
    expect(page.locator("#view h2")).to_have_text(summary["headline"])
    expect(page.locator("tr:has(td)")).to_have_count(len(summary["rows"]))
    (event,) = summary["breaks"]
    expect(page.locator(".event").first).to_contain_text(event["source"])
    expect(page.locator(".event").first).to_contain_text(event["reason"])
    assert page.locator("#view").inner_text().count(why.headline) == 2  # one a failure

    page.locator(".notice.failure .link").last.click()
    expect(page.get_by_role("alert")).to_contain_text(
        why.others[0].data["node"]["source"]
    )
    assert lit(page) == ["topk"]
    page.go_back()
    page.get_by_role("button", name="#0", exact=True).click()
    expect(page.locator("#compiles")).to_have_value("0")
    assert current_stage(page) == 0


@pytest.mark.slow
def test_a_report_of_one_compile_keeps_its_number(page, recorded, tmp_path):
    file = tmp_path / "one.html"
    file.write_text(render(recorded("broken_up").only_compile(2)), "utf-8")
    page.goto(file.as_uri())
    find(page, "tanh")
    assert lit(page) == ["tanh"] and "compile=2" in page.url


def test_two_recordings_side_by_side(page, compare):
    found = compare("sound", "miscompiled")
    (graph,) = found["graphs"]
    changes = page.locator("#stages")
    expect(changes).to_contain_text(found["headline"])
    expect(changes).to_contain_text(f"part at {graph['parts_at']['name']}")
    first, second = page.locator(".canvas").all()
    expect(first.locator(".box.erased")).to_contain_text("aten.sin")
    expect(second.locator(".box.created")).to_contain_text("aten.cos")

    page.keyboard.press("n")
    expect(page.locator("#details .call")).to_contain_text("aten.sin")
    changes.get_by_role("button", name="aten.cos").click()
    expect(page.locator("#details .call")).to_contain_text("aten.cos")
    assert in_sight(second.locator(".box.lit"))

    box(first, "mul").click()
    expect(page.locator("#details")).to_contain_text("In A")
    assert lit(page) == ["mul", "mul"]
    page.get_by_label("Stage of B").select_option("0")
    page.reload()
    expect(second.locator(".box", has_text="aten.sin")).to_have_count(1)
    assert lit(page) == ["mul", "mul"]
    expect(page.get_by_role("status")).to_have_count(0)


def test_a_fallback_and_an_engine_lead_to_their_ops(page, compare, tmp_path):
    source = "def block(x):\n    return x.sin().cos().tanh()\n"
    excluded = {"torch_executed_ops": {"torch.ops.aten.cos.default"}}
    compare(
        exported(tmp_path / "a", source), exported(tmp_path / "b", source, **excluded)
    )
    page.get_by_role("button", name="the op was in TensorRT").click()
    assert lit(page) == ["cos", "cos"]
    expect(page.locator(".box.moved .badge")).to_have_text(["⇄", "⇄"])
    expect(page.locator("#details")).to_contain_text("PyTorch, _run_on_gpu_1")
    page.get_by_role("button", name="+ _run_on_acc_2").click()
    expect(page.locator("#details")).to_contain_text("TensorRT, _run_on_acc_2")
    assert lit(page) == ["tanh", "tanh"]
    page.keyboard.press("n")
    expect(page.locator("#details h2")).to_have_text("cos")


@pytest.mark.parametrize(
    "names",
    [
        ("broken_up", "markup"),
        pytest.param(("sound", "sound"), marks=pytest.mark.slow),
        pytest.param(("sound", "early_finding"), marks=pytest.mark.slow),
    ],
)
def test_every_row_of_a_comparison_leads_to_a_drawing(page, compare, names):
    found = compare(*names)
    rows = page.locator("button.difference").all()
    assert len(rows) >= len(found["graphs"])
    for row in rows:
        row.dispatch_event("click")
        expect(page.locator(".box").first).to_be_attached()
    if "markup" in names:
        expect(page.locator("#stages")).to_contain_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)
