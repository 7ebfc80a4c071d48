"""Marked values go into a model, its calls and its errors, and are looked for in every file."""

import contextlib
import dataclasses
import json
import random
import re
from pathlib import Path

import pytest
import torch

import debugtrt
import troubles
from debugtrt.format.findings import Finding
from debugtrt.format.python_values import without_python_values
from debugtrt.format.remedy import Remedy
from debugtrt.format.sharing import public_finding, without_data
from debugtrt.launch.reduce.literals import TensorOutline, made_up
from debugtrt.launch.reduce.model import Candidate, FlatProgram
from debugtrt.launch.reduce.outcome import failure
from debugtrt.launch.reduce.output import bug_report
from debugtrt.launch.reduce.script import write_script
from debugtrt.render.redact import shareable
from programs import by_dynamo
from render.reading import blocks
from support import (
    DEVICE,
    PATHS,
    InBlock,
    by_export,
    export,
    extra_pass,
    torch_tensorrt,
)
from verifying import COSINE, Named

# Put together here, so that no source line holds them.
WORD, NUMBER = "mark".upper() + "ED", 7700 + 12
MARKS = (WORD, str(NUMBER))


def marked_value(draw):
    words = [WORD, "it's", 'a "b"', "x" * 120, "(2,)@int64", "/data/"]
    text = " ".join([*draw.choices(words, k=draw.randint(0, 3)), WORD])
    plain = [text, NUMBER, -NUMBER * 10**9, NUMBER + 0.5]
    one, two = draw.choices(plain, k=2)
    return draw.choice([one, [one, two], {"first": one, "more": (two,)}])


def marks_in(text):
    """A time, an id or the name of a file may hold any four digits."""
    noise = r'"(elapsed|started|run|process)": ?("[^"]*"|[\d.e-]+)|\w+-\d{8}-[\w-]+'
    return [mark for mark in MARKS if mark in re.sub(noise, "", text)]


def leaks_in(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    return {file.name for file in files if marks_in(file.read_text())}


# How a model may use a number that it is given, which is one less than NUMBER, and a string.
USES = [
    lambda x, n, text: x * (n + 1),
    lambda x, n, text: x.clamp(max=n + 1.5),
    lambda x, n, text: x + torch.full((4,), n + 1, device=x.device),
    lambda x, n, text: x + torch.tensor([n + 1] * 4, device=x.device),
    lambda x, n, text: x + x.repeat(2000)[n + 1 : n + 5],
    lambda x, n, text: (torch._assert_async(x[0] > -9, text.upper()), x.cos())[1],
]


@pytest.mark.parametrize("path", ["export", "torch_compile"])
@pytest.mark.parametrize("seed", range(4))
def test_no_file_holds_an_input_or_an_output(seed, path, stand_in, tmp_path):
    draw = random.Random(seed)
    given, returned = marked_value(draw), marked_value(draw)
    uses = draw.sample(USES, len(USES))

    def block(x, extra, n, text):
        for use in uses:
            x = use(x, n, text)
        return x, extra, returned

    hooks = [debugtrt.Recorder(tmp_path), debugtrt.SaveGraphs(tmp_path, dot=True)]
    options = {"dryrun": True, "min_block_size": 1, "graph_hooks": hooks}
    x, text = torch.ones(4, device=DEVICE), WORD.lower()
    if path == "export":
        program = torch.export.export(InBlock(block), (x, given, NUMBER - 1, text))
        with contextlib.suppress(Exception):  # the compiler refuses some of these
            torch_tensorrt.dynamo.compile(program, [x], **options)
    else:
        torch._dynamo.reset()
        model = torch.compile(
            InBlock(block), backend="tensorrt", options=options, dynamic=False
        )
        model(x, given, NUMBER - 1, text)
        model(x, marked_value(draw), NUMBER, WORD)  # which fails a guard

    compiles = debugtrt.load(tmp_path).compiles
    assert len(compiles) == 1 + (path != "export") and len(compiles[0].stages) > 1
    assert not leaks_in(tmp_path)


def test_a_small_number_goes_if_it_may_be_an_input_and_an_axis_stays(
    stand_in, tmp_path
):
    source = "def block(x, n=None):\n    return x.softmax(0) * (n or 3)\n"

    def calls(folder, *more):
        compile_ = by_dynamo(tmp_path / folder, source, [((4,), *more)]).compile()
        stage = compile_.stage("aot_export_joint_simple")
        return [node.args for node in compile_.graph(stage) if "aten" in node.target][
            -2:
        ]

    assert calls("constant") == ["\0, 0, False", "\0, 3"]
    assert calls("given", 3) == ["\0, 0, False", "\0, <int>"]


def test_an_edit_of_a_hidden_number_is_still_an_edit(tmp_path):
    def triple(gm, settings):
        (node,) = (node for node in gm.graph.nodes if node.name == "mul")
        node.args = node.args[0], node.args[1] * 3
        return gm

    x = torch.ones(4, device=DEVICE)
    program = torch.export.export(InBlock(lambda x, n: x.sin() * n), (x, NUMBER))
    hooks = [debugtrt.Verify(), debugtrt.Recorder(tmp_path)]
    with extra_pass(triple), pytest.raises(debugtrt.VerificationError):
        torch_tensorrt.dynamo.compile(program, [x], dryrun=True, graph_hooks=hooks)
    recording = debugtrt.load(tmp_path)
    (edit,) = recording.diff("triple")["edited"]
    assert edit["after"]["call"] == "aten.mul.Tensor(%sin, <int #2>)"
    assert dict(recording.why().rows)["was"] == "aten.mul.Tensor(sin, <int>)"


class Configured(torch.nn.Module):
    """Its private values are attributes."""

    def __init__(self, draw):
        super().__init__()
        self.uses, self.n, self.text = draw.sample(USES, len(USES)), NUMBER - 1, WORD
        self.table = torch.nn.Parameter(torch.full((4,), float(NUMBER)))

    def forward(self, x):
        for use in self.uses:
            x = use(x, self.n, self.text)
        return x + self.table


def marked_settings(folder):
    return {
        "timing_cache_path": str(folder / WORD),
        "engine_cache_dir": WORD,
        "dryrun": str(folder / f"{WORD}.txt"),
    }


@pytest.mark.parametrize("path", PATHS)
def test_no_shared_page_holds_an_attribute_or_a_setting(
    path, stand_in, tmp_path, report_of
):
    hook = debugtrt.Recorder(tmp_path / "recording")
    model = Configured(random.Random(path))
    PATHS[path](model, [torch.ones(4)], graph_hooks=hook, **marked_settings(tmp_path))
    recording = debugtrt.load(tmp_path / "recording")
    assert marks_in(words_on(report_of(recording))) == list(MARKS)
    assert not marks_in(words_on(report_of(recording, "--no-source")))


def words_on(page):
    """All its strings. Its bare numbers are ids and positions."""
    strings = re.findall(r'"(?:[^"\\]|\\.)*"', json.dumps(blocks(page)))
    return " ".join(strings)


@pytest.mark.parametrize("seed", range(2))
def test_nor_does_a_script_or_its_report(seed, tmp_path):
    model = FlatProgram(export(Configured(random.Random(seed)), [torch.ones(4)]))
    failed, options = failure("E", "no", "conversion"), marked_settings(tmp_path)
    script = write_script(model, Candidate(model.ops), options, (), failed)
    report = bug_report(failed, script, 1, 1)
    assert not marks_in(report) and "holds none" in report
    assert exec(script.text, {"__name__": "repro"}) is None  # the shapes still fit

    script = write_script(
        model, Candidate(model.ops, real=frozenset({"mul"})), {}, (), failed
    )
    assert marks_in(script.text) == [str(NUMBER)]
    assert "could not be used for mul," in bug_report(failed, script, 1, 1)


def test_no_file_holds_the_values_of_a_later_call(tmp_path, report_of):
    """The compiled model is wrong for large ids, and then refuses another size."""

    def choose(ids):
        return torch.where(ids > 0, ids, torch.zeros_like(ids))

    hooks = [debugtrt.Verify(calls=True, collect=True), debugtrt.Recorder(tmp_path)]
    compiled = by_export(InBlock(choose), [torch.tensor([1, 2])], graph_hooks=hooks)
    compiled(torch.tensor([NUMBER, 3], device=DEVICE))
    with pytest.raises(Exception, match=r"."):
        compiled(torch.tensor([NUMBER] * 3, device=DEVICE))
    assert not leaks_in(tmp_path)

    compiled(torch.tensor([NUMBER * 10**12, 3], device=DEVICE))
    recording = debugtrt.load(tmp_path)
    assert marks_in(recording.why().text)  # a finding's samples
    assert not marks_in(words_on(report_of(recording, "--no-source")))
    assert "1 of 2 elements differ" in shareable(recording).why().text


def test_nor_what_dynamo_guards_on(stand_in, tmp_path):
    options = {"dryrun": True, "graph_hooks": debugtrt.Recorder(tmp_path)}
    compiled = torch.compile(
        lambda x, ids: x.sin() if ids[0] > 0 else x,
        backend="tensorrt",
        options=options,
        dynamic=False,
    )
    for ids in ([7], [8]):
        compiled(torch.ones(4, device=DEVICE), ids)
    (recompile,) = debugtrt.load(tmp_path).summary()["recompiles"]
    assert recompile["reason"] == "ids[0] == <int>"


def test_a_number_in_an_inputs_name_stays():
    report = (
        debugtrt.load(Path(__file__).parents[1] / "samples/format_4").compile(0).report
    )
    named = dataclasses.replace(report, inputs=["x.size()[0]: s3@SymInt", "ids[1]: 17"])
    assert without_data(named).inputs == ["x.size()[0]: s3@SymInt", "ids[1]: <int>"]


def raising(error):
    def a_pass(gm, settings):
        raise error

    return a_pass


def picky(x):
    if x.shape[0] != 3: raise ValueError(f"customer {WORD} needs three rows")  # fmt: skip  # noqa: E701


def test_no_shared_page_holds_an_errors_text_or_a_findings_values(tmp_path, report_of):
    def noting(gm, info):
        info.findings.append({"kind": "note", "message": WORD, "right": WORD})

    def failing(block, x=None, *hooks):
        inputs = [torch.ones(4) if x is None else x]
        with contextlib.suppress(Exception):
            torch_tensorrt.compile(
                Named(block),
                inputs=[tensor.to(DEVICE) for tensor in inputs],
                min_block_size=1,
                dryrun=True,
                graph_hooks=[*hooks, debugtrt.Recorder(tmp_path)],
            )

    failing(picky)
    failing(lambda x: x * float(WORD))
    failing(lambda x: torch._check(x.dim() == 7, lambda: WORD))
    failing(lambda x: x if x.sum().item() > NUMBER else -x)
    failing(torch.sin, None, noting, lambda gm, info: {}[WORD])
    for error in (
        KeyError(WORD),
        OSError(NUMBER, WORD),
        type("Mine", (Exception,), {})(WORD),
    ):
        with extra_pass(raising(error)):
            failing(torch.sin)
    with extra_pass(COSINE):
        x = torch.full((4,), NUMBER * 1.0)
        failing(lambda x: x + x.sin() * 1e3, x, debugtrt.Verify())

    recording = debugtrt.load(tmp_path)
    assert [c.status for c in recording.compiles] == ["failed"] * 9
    assert all(marks_in(c.raised.message) for c in recording.compiles[:8])
    assert WORD in json.dumps(blocks(report_of(recording)))
    assert not marks_in(words_on(report_of(recording, "--no-source")))
    said = shareable(recording).why(compile=8)
    assert "differs" in said.headline and "error" not in said.text.replace(
        "VerificationError", ""
    )


def test_the_compilers_own_words_stay(tmp_path):
    with pytest.raises(AssertionError) as raised:
        by_export(*troubles.in_converter(), graph_hooks=debugtrt.Recorder(tmp_path))
    said = str(raised.value).partition("\n")[0]
    assert len(said) > 30 and said in shareable(debugtrt.load(tmp_path)).why().headline


def test_an_older_recording_is_shared_as_safely(tmp_path):
    sample = Path(__file__).parents[1] / "samples/format_3/stopped"
    whole = debugtrt.load(sample)
    assert "187.5" in whole.why().text
    text = shareable(whole).why().text
    assert "187.5" not in text and "749" not in text and "aten.mul.Tensor" in text


@pytest.mark.parametrize("version", [1, 2, 3])
def test_nor_are_the_inputs_in_an_older_recording(version, tmp_path, report_of):
    """Those formats have an input's value wherever export wrote it."""
    file = min(
        (Path(__file__).parents[1] / f"samples/format_{version}").glob("*.jsonl")
    )
    records = list(map(json.loads, file.read_text().splitlines()))
    for strings in (record.get("strings", []) for record in records):
        for place, text in enumerate(strings):
            if "\0" in text or "@" in text:
                strings[place] = f"{text}, {NUMBER + 0.5}, '{WORD}', 12"
    for report in filter(None, (record.get("report") for record in records)):
        report["inputs"].append(f"prompt: '{WORD}'")
        report["segments"][0]["inputs"].append(f"ids: [{NUMBER}]")
    (tmp_path / file.name).write_text("".join(f"{json.dumps(r)}\n" for r in records))

    recording = debugtrt.load(tmp_path)
    assert marks_in(words_on(report_of(recording))) == list(MARKS)
    shared = words_on(report_of(recording, "--no-source"))
    assert not marks_in(shared) and "<str of 6>, <int>" in shared


def test_a_message_that_is_put_together_before_it_is_raised_stays(tmp_path):
    with pytest.raises(Exception, match="data-dependent"):
        by_export(*troubles.in_decomposition(), graph_hooks=debugtrt.Recorder(tmp_path))
    headline = shareable(debugtrt.load(tmp_path)).why().headline
    assert "data-dependent expression u0" in headline


def test_pythons_words_about_the_compilers_own_line_stay(tmp_path):
    def a_pass(gm, settings):
        return torch.fx.node.Node.is_impure(WORD)

    with extra_pass(a_pass), pytest.raises(AttributeError) as raised:
        by_export(
            InBlock(torch.sin), [torch.ones(2)], graph_hooks=debugtrt.Recorder(tmp_path)
        )
    assert str(raised.value) in shareable(debugtrt.load(tmp_path)).why().headline


def test_a_workaround_keeps_its_pattern():
    remedy = Remedy({"autocast_excluded_nodes": [r"block(\.|$)"]})
    said = {
        "kind": "precision",
        "index": 3,
        "way_round": str(remedy),
        "range": [1, NUMBER],
    }
    shared = public_finding(Finding.from_dict(said)).to_dict()
    assert shared["way_round"] == str(remedy) and "range" not in shared


def test_a_workaround_loses_the_range_that_it_measured():
    code = 'model.get_submodule("layer2.0.input_quantizer").amax.fill_({})'
    said = {"kind": "precision", "index": 3, "way_round": code.format(NUMBER + 0.5)}
    assert public_finding(Finding.from_dict(said)).way_round == code.format("<float>")


def test_shapes_stay_where_plain_values_go():
    forms = "((min=2, max=12), Max(1, (s0//2)))@float32, s3 + 1@SymInt, (min=2, max=9)@SymInt"
    assert without_python_values(
        f"{{'ids': [17, -0.5], 'x': 'Ann', 'y': ({forms})}}"
    ) == (f"{{'ids': [<int>, <float>], 'x': <str of 3>, 'y': ({forms})}}")


@pytest.mark.parametrize(
    "values", [[4111222233330444, 4111222233330445], [0, 29], [-77, -70], [0, 0]]
)
def test_a_made_up_tensor_tells_only_the_magnitude_of_the_real_one(values):
    code = made_up(TensorOutline.of(torch.tensor(values * 50)))
    assert not [v for v in values if abs(v) > 1 and str(v) in code]
    drawn = eval(code)
    assert min(*values, 0) <= drawn.min() and drawn.max() <= max(*values, 0)
    assert (
        eval(made_up(TensorOutline.of(torch.tensor(values * 50)), 8)).abs().max() <= 8
    )
