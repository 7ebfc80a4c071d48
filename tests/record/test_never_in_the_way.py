"""The hooks that write files never fail a compile, spoil a folder or store a weight."""

import pickle
import resource
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

import debugtrt
from debugtrt.record import journal
from programs import by_dynamo
from support import DEVICE, InBlock, by_export, extra_pass


def dry_run(*hooks):
    by_export(InBlock(torch.sin), [torch.ones(2)], dryrun=True, graph_hooks=hooks)


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("kind", [debugtrt.Recorder, debugtrt.SaveGraphs])
def test_a_full_disk_gives_one_warning_and_no_torn_file(kind, tmp_path, caplog):
    hook = kind(tmp_path)
    with room_for(20):
        dry_run(hook)
    assert caplog.text.count("The compile goes on") == 1
    assert not any(file.stat().st_size for file in tmp_path.rglob("*.*"))


@pytest.mark.parametrize("kind", [debugtrt.Recorder, debugtrt.SaveGraphs])
def test_a_used_hook_pickles_and_outlives_its_folder(kind, tmp_path):
    hook = kind(tmp_path / "out")
    dry_run(hook)
    shutil.rmtree(tmp_path / "out")
    dry_run(pickle.loads(pickle.dumps(hook)))
    assert len(list((tmp_path / "out").iterdir())) == 1


def test_any_finding_can_be_read_back(tmp_path):
    deep, cycle = [], {}
    for _ in range(100):
        deep = [deep]
    cycle["self"] = cycle
    odd = {(1, 2): {3}, "big": 10**5000, "weight": torch.ones(2), "loss": np.float32(1)}

    def hook(gm, info):
        if info.index == 0:
            info.findings.extend(["text", None, odd, cycle, {"deep": deep}])

    dry_run(hook, debugtrt.Recorder(tmp_path))
    compile_ = debugtrt.load(tmp_path).compile()
    assert compile_.status == "compiled" and [
        f.to_dict() for f in compile_.findings[:4]
    ] == [
        {"message": "text"},
        {"message": "None"},
        {"[1, 2]": [3], "big": "<int>", "weight": "(2,)@float32", "loss": 1.0},
        {"self": "..."},
    ]


def test_a_recorder_that_sees_only_some_stages(tmp_path):
    recorder = debugtrt.Recorder(tmp_path)
    dry_run(lambda gm, info: info.index % 2 or recorder(gm, info))
    assert len(debugtrt.load(tmp_path).compile().stages) > 5


def test_a_file_stops_short_of_the_readers_limit(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(journal, "MAX_FILE_BYTES", 6000)
    recorder = debugtrt.Recorder(tmp_path)
    dry_run(recorder)
    assert recorder.files[0].stat().st_size <= 6000 and "too large" in caplog.text
    assert debugtrt.load(tmp_path).compile().status == "unfinished"


class Marked(torch.nn.Module):
    """Its weight, its constant and its input are all made of one telltale number.

    That is negative, so that no time in a recording can be taken for it.
    """

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.full((3, 4), -0.4242))
        self.constant = torch.full((3, 4), -0.4242, device=DEVICE)

    def forward(self, x):
        return torch.atan2(x, self.weight) + self.constant


def test_no_file_holds_a_marked_value(tmp_path, monkeypatch):
    x = torch.full((3, 4), -0.4242)

    def quotes(ctx, target, args, kwargs, name):
        raise TypeError(f"no {args} with {x.numpy()} or {x.tolist()}")

    def plants_an_array(gm, settings):
        (node,) = gm.graph.find_nodes(
            op="call_function", target=torch.ops.aten.add.Tensor
        )
        node.update_arg(1, x.numpy())
        return gm

    def notes(gm, info):
        info.findings.append({"message": f"saw {x}", "values": [x, x.numpy()]})

    converter = DYNAMO_CONVERTERS.registries[0][torch.ops.aten.atan2.default][0]
    monkeypatch.setitem(vars(converter), "converter_implementation", quotes)
    hooks = notes, debugtrt.Recorder(tmp_path), debugtrt.SaveGraphs(tmp_path, dot=True)
    with (
        extra_pass(plants_an_array),
        pytest.raises(Exception, match="4242") as raised,
    ):
        by_export(Marked(), [x], graph_hooks=hooks)

    recording = debugtrt.load(tmp_path)
    assert "(3, 4)@" in recording.compile().raised.message
    assert recording.why(str(raised.value)).text == recording.why().text
    for file in tmp_path.rglob("*.*"):
        assert b"-0.424" not in file.read_bytes(), file


def test_no_file_holds_data_that_dynamo_takes_as_python_values(stand_in, tmp_path):
    source = """
        import numpy
        TABLE = [[-4242 / 10000] * 2] * 2
        ORDER = [3, 1, 1, 3]

        def block(x, prompt, gain):
            y = torch.tensor(TABLE).to(x.device) + x.new_tensor(tuple(TABLE[0]))
            y = y * torch.from_numpy(numpy.array(TABLE, "float32")).to(x.device)
            return x[ORDER].view([2, 2]) + y if prompt and gain < 0 else x
    """
    mark = -4242 / 10000
    calls = [(4, "Dear Ann", mark), (4, "other", mark), (4, "other", -0.5)]
    saved = debugtrt.SaveGraphs(tmp_path / "graphs")
    with debugtrt.hooks(saved), torch._dynamo.config.patch(specialize_float=True):
        recording = by_dynamo(tmp_path, source, calls)

    reasons = [event["reason"] for event in recording.summary()["recompiles"]]
    assert reasons == ["prompt == <str>", "gain == <float>"]
    shown = " ".join(node["call"] for node in recording.show(0)["nodes"])
    assert "tensor(<(2, 2)@?>)" in shown and "view(%getitem, [2, 2])" in shown
    for file in {*tmp_path.rglob("*.*")} - {tmp_path / "model.py"}:
        text = file.read_text()
        assert not any(data in text for data in ("-0.424", "Ann", "3, 1, 1")), file


def test_a_full_disk_that_loses_only_dynamos_side_shows(stand_in, tmp_path):
    options = {"graph_hooks": debugtrt.Recorder(tmp_path), "dryrun": True}

    def call(function):
        compiled = torch.compile(
            function, backend="tensorrt", options=options, fullgraph=True
        )
        compiled(torch.ones(2))

    call(lambda x: x.sin())
    assert debugtrt.load(tmp_path).check()
    with room_for(20), pytest.raises(Exception, match="Data-dependent"):
        call(lambda x: x + 1 if x.sum() > 0 else x)
    (problem,) = debugtrt.load(tmp_path).check().problems
    assert problem["kind"] == "unreadable"
