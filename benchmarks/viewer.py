"""How large and how quick the HTML report is: viewer.py [--layers 48 480] [RECORDING ...]

With no recording, it makes a dry run of a narrow BERT of each depth. Times are from the
action until the browser has drawn the next frame, in a new page for each round.
"""

import argparse
import contextlib
import io
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import sync_playwright

import debugtrt
from debugtrt.render.html import render

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "examples")]

ROUNDS = 5
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
QUERIES = [
    "a",
    "permute_10",
    "aten.add",
    "layer.7",
    "While executing %linear_9 : fails",
]

# The page reacts in microtasks, and a timer set in a frame's callback runs after its paint.
HELPERS = """
window.painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
window.timed = async (action) => {
  const start = performance.now();
  action();
  await painted();
  return performance.now() - start;
};
new MutationObserver(() => painted().then(() => { window.usable = performance.now(); }))
  .observe(document, {subtree: true, attributeFilter: ["data-ready"]});
"""
CLICK = "(selector) => timed(() => document.querySelector(selector).click())"
SEARCH = """(text) => timed(() => {
  const input = document.querySelector("#search");
  input.focus();
  input.value = text;
  input.dispatchEvent(new Event("input"));
})"""


def record(layers, folder):
    import torch
    import torch_tensorrt

    from models import bert

    model, inputs = bert(layers)
    program = torch.export.export(model, tuple(inputs))
    with contextlib.redirect_stdout(io.StringIO()):
        hooks = [debugtrt.Recorder(folder)]
        torch_tensorrt.dynamo.compile(program, inputs, dryrun=True, graph_hooks=hooks)
    return folder


def one_round(page, file, times):
    def visit_stages(label):
        rows = page.locator(".stage").evaluate_all("all => all.map(e => e.dataset.key)")
        for row in [*rows[1:], rows[0]]:
            times[label].append(page.evaluate(CLICK, f'.stage[data-key="{row}"]'))

    page.add_init_script(HELPERS)
    page.goto(file.as_uri())
    page.locator("body[data-ready]").wait_for()
    times["usable"].append(page.evaluate("painted().then(() => window.usable)"))
    visit_stages("stage switch")
    page.evaluate(CLICK, '[data-key="diff"]')
    visit_stages("stage switch, in Diff")
    page.evaluate(CLICK, '[data-key="graph"]')
    times["search"] += [page.evaluate(SEARCH, query) for query in QUERIES]
    page.evaluate(SEARCH, "linear_5")
    times["go to a result"].append(page.evaluate(CLICK, ".hit"))
    visit_stages("stage switch, with a node selected")


def measure(browser, folder, file):
    start = time.perf_counter()
    recording = debugtrt.load(folder)
    file.write_text(render(recording), encoding="utf-8")
    writing = time.perf_counter() - start
    compile_ = recording.compile()
    nodes = sum(1 for _ in compile_.nodes(compile_.stages[-1]))
    size = file.stat().st_size / 1e6
    print(f"{nodes:,} nodes: {size:.2f} MB, written in {writing:.1f} s")

    times = defaultdict(list)
    for _ in range(ROUNDS):
        with browser.new_page(viewport={"width": 1440, "height": 860}) as page:
            one_round(page, file, times)
    for label, found in times.items():
        median, worst = statistics.median(found), max(found)
        print(f"  {label:<36} median {median:5.0f} ms   worst {worst:5.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs="+", default=[48, 480])
    parser.add_argument("recordings", nargs="*", type=Path)
    arguments = parser.parse_args()
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        parser.error("There is no chromium on PATH. Install it.")
    with tempfile.TemporaryDirectory() as scratch:
        folders = arguments.recordings or [
            record(layers, Path(scratch, str(layers))) for layers in arguments.layers
        ]
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
            print(f"Chromium {browser.version}")
            for folder in folders:
                measure(browser, folder, Path(scratch, "report.html"))


if __name__ == "__main__":
    main()
