"""Reports of compiles that failed, were cut short, are deep, or have awkward names."""

import pytest

import debugtrt
from render.compiles import MARKUP
from render.reading import box, current_stage, find, in_sight, lit, stage_row

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect


def test_a_failure_opens_with_the_explanation_of_why(page, visit):
    recording = visit("failed")
    compile_, why = recording.compile(), recording.why()
    assert page.get_by_role("alert").inner_text().split()[:-3] == why.text.split()
    assert current_stage(page) == compile_.failed.index
    assert lit(page) == ["topk"] and in_sight(box(page, "topk"))
    page.get_by_text("The full error").click()
    expect(page.get_by_role("alert").locator("pre")).to_contain_text(
        compile_.raised.type
    )

    stage_row(page, compile_.stages[0]).click()
    assert lit(page) == ["topk"]
    page.get_by_role("button", name="Partitions").click()
    expect(page.locator(".segment")).to_contain_text("failed")
    page.get_by_role("button", name=why.headline).click()
    assert current_stage(page) == compile_.failed.index


def test_the_switcher_and_a_pasted_error_move_between_compiles(page, visit):
    recording = visit("several")
    switcher = page.get_by_label("Compile", exact=True)
    expect(switcher).to_have_value("run")
    switcher.select_option("0")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_role("button", name="Partitions").click()
    for cause in recording.compile(0).report.causes:
        expect(page.locator("table")).to_contain_text(cause.reason)
    error = recording.compile(1).raised
    find(page, f"Traceback (most recent call last): {error.type}: {error.message}")
    expect(page.get_by_role("alert")).to_contain_text("topk")
    expect(switcher).to_have_value("1")


def test_it_opens_on_what_verify_found(page, visit):
    compile_ = visit("miscompiled").compile()
    stage = compile_.stage("sine_to_cosine")
    (finding,) = stage.findings
    assert (current_stage(page), lit(page)) == (stage.index, [finding.place.node])
    expect(page.locator("#banner")).to_contain_text(finding.message)
    page.get_by_role("button", name="Summary").click()
    expect(page.locator("#view .message")).to_have_text(
        [f.message for f in compile_.findings]
    )


@pytest.mark.parametrize("lines", [1, 2, 10])
def test_a_recording_that_was_cut_short(page, visit, recorded, tmp_path, lines):
    whole = recorded("failed").compile().file.read_text().splitlines(keepends=True)
    (tmp_path / "cut.jsonl").write_text("".join(whole[:lines]))
    recording = visit(debugtrt.load(tmp_path))
    expect(page.get_by_role("alert")).to_contain_text(recording.why().headline)
    for key in ("1", "2", "3", "4", "5", "j", "n", "ArrowDown"):
        page.keyboard.press(key)
    find(page, "topk")


def test_a_deep_model_is_readable_at_first_sight(page, visit):
    compile_ = visit("deep").compile()
    assert len(compile_.graph(compile_.stages[0])) > 700
    assert page.locator(".box").count() < 30
    assert in_sight(page.locator('.box[data-group*="layer.0"]'))
    find(page, "linear_100")
    assert in_sight(box(page, "linear_100"))


def test_a_branch_opens_like_a_group(page, visit):
    visit("branching")
    find(page, "cos")
    assert lit(page) == ["cos"]
    expect(page.locator('.box.open[data-group^="false_graph"]')).to_have_count(1)


def test_markup_in_names_stays_text(page, visit, report_of):
    recording = visit("markup")
    assert "onerror" not in report_of(recording).read_text("utf-8")
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    expect(page.locator("#list")).to_contain_text(MARKUP)
    find(page, MARKUP)
    find(page, "exp")
    expect(page.locator("#details")).to_contain_text(
        recording.why("exp").data["module"]
    )
    for view in "12345":
        page.keyboard.press(view)
        expect(page.locator("img")).to_have_count(0)


def test_without_source_a_line_still_lights_up_its_nodes(page, visit):
    source = visit("failed", "stage=0", "--no-source").why("topk").data["source"]
    page.locator("button.line", has_text=source).click()
    assert "topk" in lit(page)
    expect(page.locator("body")).not_to_contain_text("votes")


def test_in_a_notebook(page, recorded, tmp_path):
    file = tmp_path / "notebook.html"
    file.write_text(f"<meta charset=utf-8>{recorded('failed')._repr_html_()}", "utf-8")
    page.goto(file.as_uri())
    frame = page.frame_locator("iframe")
    expect(frame.get_by_role("alert")).to_contain_text("topk")
    frame.get_by_role("button", name="Dark").click()
    frame.locator('.stage[data-key="0"]').click()
    frame.locator('.box[data-node="tanh"]').click()
    expect(frame.locator("#details h2")).to_have_text("tanh")
