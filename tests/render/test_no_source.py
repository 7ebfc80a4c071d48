"""`report --no-source`, on the decoded page. All that is private has PRIVATE in it."""

import contextlib
import dataclasses
import json
import runpy
from pathlib import Path

import pytest
import torch

import debugtrt
from debugtrt.cli import main
from debugtrt.format.from_core import SLOT
from debugtrt.format.python_values import without_python_values
from debugtrt.format.records import ProcessDeath
from debugtrt.launch.run import add_death
from debugtrt.query.model import Compile
from debugtrt.render.redact import shareable
from debugtrt.render.scrub import Scrubber
from render.reading import blocks
from support import DEVICE, extra_pass, torch_tensorrt

PROGRAM = """\
import torch

@torch.library.custom_op("sharing::look_up", mutates_args=())
def look_up(x: torch.Tensor, table: str) -> torch.Tensor:
    return x.clone()

look_up.register_fake(lambda x, table: torch.empty_like(x))

class Model(torch.nn.Module):
    def forward(self, x):
        return self.function(x)

def checked(x):
    torch._assert_async(
        (x < 0).all(), "the PRIVATE ledger's balance is off" + ", PRIVATE" * 40
    )
    return look_up(torch.nn.functional.gelu(x, approximate="tanh"), "PRIVATE")

def asserting(x):
    assert x.dim() == 7, f"{'PRIVATE'.lower()} has {x.dim()}"

def raising(x):
    raise ValueError(
        "no PRIVATE account"
    )

def plain(x):
    return x.sin()  # PRIVATE

def stepping(x, key):
    x = x.sin() if key == "PRIVATE" else x.cos()
    print("PRIVATE", x.sum().item())
    if x.sum() > 0:  # PRIVATE
        x = x.exp()
    return x.tanh()

def opening(gm, settings):
    open(__file__ + ".PRIVATE")

def doubting(gm, settings):
    assert not gm, "PRIVATE"

def noting(gm, info):
    if info.phase == "partition":
        info.findings.append({"kind": "note", "message": f"see {__file__} and ~/PRIVATE"})
        info.findings.append({"source": __file__, "owner": "PRIVATE", __file__: [1]})
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    home = tmp_path_factory.mktemp("my PRIVATE folder")
    folder, file = home / "PRIVATE", home / "model.py"
    file.write_text(PROGRAM)
    program = runpy.run_path(str(file))
    paths = {
        "timing_cache_path": str(home / "PRIVATE.bin"),
        "engine_cache_dir": "PRIVATE",
    }

    def compile_(name, *hooks):
        with contextlib.suppress(Exception):
            model, x = program["Model"](), torch.ones(2, device=DEVICE)
            model.function = program[name]
            options = {"dryrun": True, "graph_hooks": hooks, **paths}
            torch_tensorrt.compile(
                model.eval(), inputs=[x], min_block_size=1, **options
            )

    def to_cosine(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=aten.sin.default):
            node.target = aten.cos.default
        return gm

    aten = torch.ops.aten
    with debugtrt.hooks(debugtrt.Recorder(folder)):
        compile_("checked", debugtrt.Verify(collect=True), program["noting"])
        compile_("asserting")
        compile_("raising")
        for function in (program["opening"], program["doubting"], to_cosine):
            with extra_pass(function):
                compile_("plain", debugtrt.Verify())
        torch._dynamo.reset()
        options = {"dryrun": True, "min_block_size": 1, **paths}
        stepping = torch.compile(
            program["stepping"], backend="tensorrt", options=options
        )
        for size, key in ((2, "PRIVATE"), (2, "other"), (3, "other")):
            stepping(torch.ones(size, device=DEVICE), key)
    last = debugtrt.load(folder).compiles[-1].file
    last.write_text("".join(last.read_text().splitlines(keepends=True)[:4]))
    stack = [f'  File "{file}", line 3 in look_up']
    add_death(last, ProcessDeath("was killed by SIGSEGV", stack))
    return debugtrt.load(folder)


def decoded(file):
    return json.dumps(blocks(file)) + file.read_text("utf-8").partition("<style>")[0]


def test_nothing_private_is_in_the_page(recording, report_of):
    full, bare = (decoded(report_of(recording, *x)) for x in ((), ["--no-source"]))
    marks = ("my PRIVATE folder", "PRIVATE.bin", "PRIVATE ledger", "private has 1")
    assert not [x for x in (*marks, "PRIVATE account", "~/PRIVATE") if x not in full]
    assert "private" not in bare.lower()
    for folder in (recording.path.parts[1], str(Path(torch.__file__).parents[2])):
        assert f"/{folder.lstrip('/')}/" not in bare
    useful = (
        "model.py:28",
        "approximate='tanh'",
        "FileNotFoundError",
        "model.py:3 in look_up",
    )
    assert all(text in bare for text in (*useful, "AssertionError", "aten.cos"))


def test_nor_in_either_side_of_a_comparison(recording, tmp_path):
    sides = [str(recording.compiles[0].file), str(recording.path)]
    file = tmp_path / "compared.html"
    for first, second in (sides, sides[::-1]):
        assert main(["compare", first, second, "-o", str(file), "--no-source"]) == 0
        assert "model.py" in decoded(file) and "private" not in decoded(file).lower()


def test_nothing_private_is_in_any_answer_that_a_page_could_show(recording):
    """So a view that is added later has nothing to give away."""
    safe = shareable(recording)
    assert "private" not in repr(everything(safe)).lower()
    assert "PRIVATE" in repr(everything(recording))
    assert safe.kernels() == recording.kernels()
    told = json.dumps(safe.summary())
    assert "size mismatch at index 0" in told and "Tensor.item() call" in told
    assert safe.check().passed == recording.check().passed


def everything(value):
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return list(map(everything, value)) if isinstance(value, (list, tuple)) else value


def test_a_field_that_nobody_has_listed_is_left_out(recording):
    later = dataclasses.make_dataclass("Later", ["guards"], bases=(Compile,))
    fields = {
        f.name: getattr(recording.compiles[0], f.name)
        for f in dataclasses.fields(Compile)
    }
    compile_ = later(guards=[{"plain words": ("all the same", 3)}], **fields)
    (safe,) = shareable(dataclasses.replace(recording, compiles=[compile_])).compiles
    assert safe.guards == [{"[left out]": ("[left out]", 3)}]


SCRUBBED = {
    "can't read /home/ann/a.bin: it's gone": "can't read [path]: it's gone",
    "copy /a/b to /c/d.": "copy [path] to [path].",
    "in /home/Ann B Lee/job/train.py:3, twice": "in train.py:3, twice",
    r"open 'C:\\Users\\Ann Lee' failed": "open '[path]' failed",
    r"at C:\Users\ann\m.py and \\host\share": "at m.py and [path]",
    "dir=runs/7": "dir=[path]",
    "at (s3://bucket/key).": "at ([path]).",
    "<module 'm' from '/srv/m.py'>": "<module 'm' from 'm.py'>",
    "PosixPath('/srv/a b/c')": "PosixPath('[path]')",
    "`a.b` or `if key > 3`\nmore": "`a.b` or [left out]",
    "at: return x * recipe(x) + 1": "at: [left out]",
}
KEPT = [
    "[TOPK]-[aten_ops.topk.default]-[block/topk_topk]-[graph 1/0]: 0/1 specialized",
    "block/topk_k: and /topk_1 differ; see `debugtrt why`",
]


def test_paths_and_code_go_and_layer_names_stay():
    scrub = Scrubber(["", "block", "topk"], ["return x * recipe(x) + 1", "x"])
    assert {text: scrub(text) for text in SCRUBBED} == SCRUBBED
    assert list(map(scrub, KEPT)) == KEPT


def test_a_message_goes_from_the_arguments_and_the_inputs_stay():
    device = "device=device(type='cuda', index=0)"
    args = f"{SLOT}, \"it's {'cut' * 65}"[:203] + f"..., {SLOT}, {device}"
    assert without_python_values(args) == f"{SLOT}, <str of 199+>, {SLOT}, {device}"
