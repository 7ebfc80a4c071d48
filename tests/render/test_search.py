"""The page's search and `why` take any text for the same thing."""

import random
import textwrap

import pytest

from debugtrt.query.model import RecordingError
from render.reading import faults, find, lit, type_in

pytestmark = pytest.mark.browser
expect = pytest.importorskip("playwright.sync_api").expect

# In the page, since a round trip for each text would take ten times as long.
EXACT_HITS = """async (texts) => {
  const found = [];
  for (const text of texts) {
    search.value = text;
    search.dispatchEvent(new Event("input"));
    while (hits.dataset.query !== search.value) await new Promise((go) => setTimeout(go));
    found.push([...hits.querySelectorAll(".exact")].map(({firstChild, dataset, title}) =>
      [firstChild.textContent, +dataset.compile, dataset.id ? +dataset.id : null, title]));
  }
  return found;
}"""
PASTE = """(text) => {
  const event = Object.assign(new Event("paste"), {clipboardData: {getData: () => text}});
  search.dispatchEvent(event);
}"""


def traceback_of(compile_):
    error = compile_.raised
    frame = '  File "/elsewhere/interpreter.py", line 3, in run'
    return f"Traceback (most recent call last):\n{frame}\n{error.type}: {error.message}"


def things_said(recording):
    for compile_ in recording.compiles:
        yield recording.why(compile=compile_.number).text
        if compile_.failed:
            yield from (traceback_of(compile_), *compile_.raised.tensorrt)
        for stage in compile_.stages:
            yield from (text for _, text in stage.messages)
            yield from (finding.message for finding in stage.findings)
            for layer in stage.layers:
                yield from (layer.name, f"{layer.name}#9", f"{layer.name}-[graph 99/0]")
                yield f"Error Code 4: Internal Error ({layer.name}: bad)"
        for node in (node for versions in compile_.history for node in versions):
            yield from (node.name, f"%{node.name}@{node.stage}", node.target)
            yield from (node.module or "?", f"While executing %{node.name} : failed")
            yield f"module={node.module};node={node.name};source={node.source}"
            for line in node.stack:
                yield from (str(line), f'File "{line.file}", line {line.line}, in f')


def texts_for(recording):
    """A sample of what was said, and the same cut, rewrapped and run together."""
    chance = random.Random(0)
    said = list(dict.fromkeys(things_said(recording)))
    texts = chance.sample(said, min(len(said), 150))
    for text in chance.choices(said, weights=map(len, said), k=30):
        start, end = sorted(chance.choices(range(len(text) + 1), k=2))
        texts += [text[start:end], text[:end], f"{text}\n{chance.choice(said)}"]
        texts.append(
            textwrap.fill(text, 40, break_on_hyphens=False, break_long_words=False)
        )
    return [text for text in texts if text.strip()]


def guises(recording, compile_, node):
    """`why` lists a node once if a recompile repeats it, where the page lists each."""
    versions = recording.compiles[compile_].history[node]
    return {(x.name, x.target, x.module, x.source) for x in versions}


@pytest.mark.parametrize(
    "name",
    [
        "broken_up",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in (
                "early_finding",
                "several",
                "wrong_converter",
                "unbuildable",
                "resnet",
            )
        ),
    ],
)
def test_the_page_and_why_agree(page, visit, recorded, name):
    recording = recorded(name)
    visit(name, "compile=0&stage=0")
    page.keyboard.press("/")
    # In an earlier stage, the page takes a name for the node that has it there.
    page.locator(".stage").last.click()
    texts = texts_for(recording)
    found = page.evaluate(EXACT_HITS, [text.replace("\n", " ") for text in texts])
    kinds = set()
    for text, hits in zip(texts, found, strict=True):
        try:
            answer = recording.why(text)
        except RecordingError:
            assert hits == [], text
            continue
        assert hits, text
        kinds.add(answer.kind)
        kind, compile_, node, title = hits[0]
        if answer.kind in ("failure", "finding", "logged"):
            assert (kind, compile_) == (answer.kind, answer.data["compile"]), text
            assert title.startswith(answer.data.get("message", answer.headline)), text
            continue
        meant = [
            (n["compile"], n["id"]) for n in answer.data.get("nodes", [answer.data])
        ]
        if node is None:  # a line, a module or an op
            assert answer.kind != "ambiguous", text
            assert {c for c, _ in meant} <= {hit[1] for hit in hits}, text
        else:
            shown = {tuple(hit[1:3]) for hit in hits}
            assert set(meant) <= shown, text
            known = set().union(*(guises(recording, *one) for one in meant))
            assert all(guises(recording, *one) & known for one in shown), text
    assert {"node", "nodes"} <= kinds


def test_each_traceback_and_each_line_of_tensorrt_opens_its_own_failure(page, visit):
    recording = visit("broken_up")
    failed = [c for c in recording.compiles if c.failed]
    assert len({c.raised.message.partition("\n")[0] for c in failed}) == 1
    assert len(failed) == 2
    for place in (lambda c: c.failed.messages[0][1], traceback_of):
        for compile_ in failed:
            answer = recording.why(place(compile_))
            assert (answer.kind, answer.data["compile"]) == ("failure", compile_.number)
            find(page, place(compile_))
            expect(page.get_by_role("alert")).to_contain_text(
                answer.data["node"]["source"]
            )
            assert lit(page) == ["topk"]


@pytest.mark.slow
def test_a_pasted_traceback_keeps_its_words_apart(page, visit):
    compile_ = next(c for c in visit("broken_up").compiles if c.failed)
    page.focus("#search")
    page.evaluate(PASTE, traceback_of(compile_))
    page.keyboard.press("Enter")
    expect(page.locator("#compiles")).to_have_value(str(compile_.number))


def test_another_error_with_the_same_first_line_is_not_the_recorded_one(recorded):
    recording = recorded("broken_up")
    first, second = (c for c in recording.compiles if c.failed)
    assert recording.why(traceback_of(second), first.number).kind != "failure"


def test_a_layer_leads_to_its_own_graph(page, visit):
    recording = visit("broken_up")
    for compile_ in (recording.compiles[1], recording.compiles[0]):
        name = next(
            x.name for s in compile_.stages for x in s.layers if "relu" in x.name
        )
        for text in (name, f"Internal Error ({name}: bad)"):
            assert recording.why(text).data["compile"] == compile_.number
            find(page, text)
            expect(page.locator("#compiles")).to_have_value(str(compile_.number))
            expect(page.locator("#details h2")).to_have_text(name)
    type_in(page, f"Internal Error ({name}-[graph 99/0]: bad)")
    expect(page.locator("#hits")).to_contain_text("Nothing in this recording")


def test_a_finding_is_found_from_another_compile(page, visit):
    recording = visit("early_finding", "compile=1")
    (finding,) = faults(recording.compile(0))
    assert recording.why(finding["message"]).data["finding"] == finding
    find(page, finding["message"])
    expect(page.locator("#banner")).to_contain_text(finding["message"])
    assert lit(page) == [finding["node"]]
