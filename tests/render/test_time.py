"""Kernels and a profile on the page. The kernels are real; the times are made up here."""

import json

import pytest

from debugtrt.render.html import render
from render.reading import find, lit

pytestmark = [pytest.mark.browser, pytest.mark.nogpu]
expect = pytest.importorskip("playwright.sync_api").expect


def test_time_by_module_and_line_and_a_nodes_kernel(page, recorded, tmp_path):
    recording, profile = recorded("resnet"), tmp_path / "_run_on_acc_0.json"
    names = [kernel["name"] for kernel in recording.kernels()["engines"][0]["kernels"]]
    rows = [{"name": x, "timeMs": n, "averageMs": n} for n, x in enumerate(names, 1)]
    profile.write_text(json.dumps(rows))
    report, file = recording.kernels(profile), tmp_path / "report.html"
    file.write_text(render(recording, profile=profile), "utf-8")
    page.goto(f"{file.as_uri()}#view=time")

    expect(page.locator("#view h2")).to_contain_text(
        f"{report['time']['total_ms']:.3f} ms"
    )
    for place, key in enumerate(("module", "line")):
        costs = {row[key]: row for row in report["time"][f"{key}s"]}
        shown = page.locator("table").nth(place).locator("tr:has(td)").all()
        assert shown
        for row in shown:
            cost = costs[row.locator(".link").inner_text()]
            cells = row.locator("td").all_inner_texts()[:2]
            assert [cell.split()[0] for cell in cells] == [
                f"{cost[ms]:.3f}" if cost[ms] else "-" for ms in ("own_ms", "shared_ms")
            ]
    page.locator("table .link").first.click()
    assert lit(page)

    kernel = next(k for k in report["engines"][0]["kernels"] if len(k["nodes"]) > 1)
    find(page, recording.compile().layers[kernel["nodes"][0]["id"]][-1].name)
    row = page.locator("#details dd", has_text=f"{kernel['ms']:.3f} ms, shared with")
    row.locator(".link").click()
    listed = page.locator("#details .link").all_inner_texts()
    assert lit(page) and listed == [node["node"] for node in kernel["nodes"]]


def test_without_a_build_a_node_says_why_it_has_no_kernel(page, visit):
    (engine,) = visit("failed").kernels()["engines"]
    expect(page.locator("#details")).to_contain_text(engine["not_available"])
    expect(page.get_by_role("button", name="Time")).to_have_count(0)
