"""Joining profiles to a recording. The kernels are real; the times are made up here."""

import json
import shutil

import pytest
import torch
from torch import nn

import debugtrt
from debugtrt.cli import main
from debugtrt.query.kernels.engines import nodes_named, pair_kernels
from support import by_export, line_of

pytestmark = pytest.mark.nogpu  # the profiles below are written from the plan's kernels


class Stem(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.act = nn.Conv2d(8, 8, 3), nn.ReLU()

    def forward(self, x):
        x = self.conv(x)
        return self.act(x)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.pool, self.head = Stem(), nn.MaxPool2d(2), nn.Tanh()

    def forward(self, x):
        x = self.pool(self.stem(x))
        return self.head(x.lgamma())  # lgamma stays in PyTorch, between two engines


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    by_export(Net(), [torch.randn(1, 8, 8, 8)], graph_hooks=[debugtrt.Recorder(folder)])
    return debugtrt.load(folder)


def builds(recording):
    return [stage for stage in recording.compile().stages if stage.kernels]


@pytest.fixture
def times(recording):
    """By the names of a loaded engine: 4 ms for conv and ReLU, 2 for the pool, else 0.5."""
    costs = {"stem.conv": 4, "pool": 2}
    kernels = recording.kernels()["engines"][0]["kernels"]
    return {
        f"{kernel['name']}_myl0_{n}": max(
            [costs.get(m, 0) for m in kernel["modules"]] + [0.5]
        )
        for n, kernel in enumerate(kernels)
    }


def trex(times, calls=10):
    return [
        {"name": k, "timeMs": ms * calls, "averageMs": ms} for k, ms in times.items()
    ]


def trtexec(times):
    return [{"count": 7}, *trex(times, 7)]


def perfetto(times):
    pid = "_run_on_acc_0_engine Engine Execution"
    return [
        {"name": k, "ph": "X", "dur": ms * 1e3, "pid": pid} for k, ms in times.items()
    ]


def write(file, data):
    file.write_text(json.dumps(data).replace("\\u001e", "\x1e"))
    return file


def by(key, rows):
    return {row[key]: (row["own_ms"], row["shared_ms"]) for row in rows}


@pytest.mark.parametrize("form", [trex, trtexec, perfetto])
def test_a_fused_kernel_is_shared_and_never_split(recording, times, form, tmp_path):
    report = recording.kernels(write(tmp_path / "p.json", form(times)))
    time = report["time"]
    assert time["per_call"] == (form is not perfetto)
    assert time["total_ms"] == sum(times.values()) and time["unmatched_ms"] == 0
    modules, lines = by("module", time["modules"]), by("line", time["lines"])
    assert modules["stem.conv"] == modules["stem.act"] == (0, 4)
    assert modules["stem"] == (4, 0) and modules["pool"] == (2, 0)
    assert list(modules)[:2] == ["", "stem"]
    assert modules[""][0] + time["no_origin_ms"] == time["total_ms"]
    assert lines[line_of(Stem.forward, "self.conv")] == (0, 4)
    assert lines[line_of(Net.forward, "self.pool")] == (2, 0)
    assert [engine["ms"] for engine in report["engines"]] == [time["total_ms"], None]


def test_the_command_ranks_and_shows_unmatched_time(recording, times, tmp_path, capsys):
    file = write(tmp_path / "p.json", trex({**times, "__myl_New\x1b_myl0_9": 8}))
    command = ["kernels", str(recording.path), "--profile", str(file)]
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report == recording.kernels(file) and report["time"]["unmatched_ms"] == 8
    assert main(command) == 0
    text = capsys.readouterr().out
    assert "kernels that are not in the recording" in text and "\x1b" not in text
    assert "_run_on_acc_2: not in the profile" in text
    assert text.index("x = self.conv(x)") < text.index("self.pool(self.stem(x))")


def test_classic_tensorrts_kernels_are_known_by_their_layers(recording, tmp_path):
    conv, relu, pool = (layer.name for layer in builds(recording)[0].layers)
    region = f"{{ForeignNode[{conv}...{pool}]}}"
    file = write(tmp_path / "p.json", trtexec({f"{conv} + {relu}": 3, region: 1}))
    time = recording.kernels(file)["time"]
    assert by("module", time["modules"])["stem"] == (3, 0)
    assert time["unmatched_ms"] == 1  # the name tells only two of the region's layers


def test_layer_information_gives_origins_to_any_kernel(recording, tmp_path):
    rows = builds(recording)[0].kernels.rows
    metadata = "\x1e".join(row.metadata for row in rows if row.metadata)
    layers = {"Layers": [{"Name": "all", "LayerType": "kgen", "Metadata": metadata}]}
    trace = "_run_on_acc_0_engine_engine_execution_profile.trace"
    write(tmp_path / trace, trex({"all": 5}))
    with pytest.raises(debugtrt.RecordingError, match="not a profile of this"):
        recording.kernels(tmp_path)
    exported = [write(tmp_path / "p.json", trtexec({"all": 5})), tmp_path / "l.json"]
    write(exported[1], layers)
    write(tmp_path / "_run_on_acc_0_engine_layer_information.json", layers)
    for profile in (tmp_path, tmp_path / trace, exported):
        modules = by("module", recording.kernels(profile)["time"]["modules"])
        assert modules["stem"] == modules["pool"] == (0, 5)


def test_a_profile_of_something_else_is_refused(recording, times, tmp_path):
    other = "[RELU]-[aten_ops.relu.default]-[tail/relu_9]"
    for theirs in (
        {**times, other: 1},
        {"Conv_0 + Relu_1": 1},
        {"__myl_Move_myl0_0": 1},
    ):
        with pytest.raises(debugtrt.RecordingError, match="not a profile of this"):
            recording.kernels(write(tmp_path / "p.json", trex(theirs)))


def test_engines_that_are_alike_are_not_chosen_between(recording, times, tmp_path):
    folder = shutil.copytree(recording.path, tmp_path / "twice")
    shutil.copy(recording.compile().file, folder / "compile-again.jsonl")
    file, twice = write(tmp_path / "p.json", trex(times)), debugtrt.load(folder)
    with pytest.raises(debugtrt.RecordingError, match="--compile N"):
        twice.kernels(file)
    assert twice.kernels(file, compile=1)["engines"][0]["ms"] == sum(times.values())
    with pytest.raises(debugtrt.RecordingError, match="second profile"):
        recording.kernels([file, write(tmp_path / "q.json", trex(times))])
    with pytest.raises(debugtrt.RecordingError, match="sum of all"):
        recording.kernels([file, write(tmp_path / "q.json", perfetto(times))])


def test_a_cached_engine_is_believed_only_if_it_names_these_modules(
    recording, tmp_path
):
    lines = recording.compile().file.read_text().splitlines()
    hit = [json.loads(line) for line in lines]
    for record in hit:
        if record.pop("layers", None):
            record["cached"] = True
    text = "".join(json.dumps(record) + "\n" for record in hit)
    file = tmp_path / "compile.jsonl"
    file.write_text(text.replace("source=test_profiles.py:", "source=before.py:1"))
    assert debugtrt.load(file).kernels() == recording.kernels()
    file.write_text(text.replace("module=pool", "module=other"))
    assert (
        "from the cache" in debugtrt.load(file).kernels()["engines"][0]["not_available"]
    )


BAD = {
    "": "is not JSON",
    "[" * 100_000: "is not JSON",
    "[]": "no times",
    "7": "no times",
    '"debugtrt_profile"': "no times",
    '{"debugtrt_profile": 1, "timings": [{}]}': "no times",
    '{"Layers": ["a"]}': "no times",
    '[{"count": 0}, {"name": "a", "timeMs": 1}]': "no times",
    '[{"name": "a", "timeMs": NaN, "averageMs": 1}]': "no times",
    '[{"name": 1, "timeMs": 1, "averageMs": 1}]': "no times",
    '[{"name": "aten::add", "dur": 1, "pid": "CPU Functions"}]': "no times",
}


def test_a_bad_file_gets_one_line_that_names_it(recording, tmp_path, capsys):
    file = tmp_path / "bad.json"
    for content, expected in [(None, "Can't read"), *BAD.items()]:
        if content is not None:
            file.write_text(content)
        assert main(["kernels", str(recording.path), "--profile", str(file)]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert expected in line and str(file) in line and "trtexec" in line
    with pytest.raises(debugtrt.RecordingError, match="Only the C"):
        recording.kernels(tmp_path)


def test_kernels_of_one_name_are_paired_only_where_the_orders_agree():
    listed = ["__myl_Add", "__fc12", "__myl_Add", "__myl_Sin"]
    timed = ["wait_myl0_0", "__myl_Add_myl0_1", "__fc907_myl0_2", "__myl_Add_myl0_3"]
    assert pair_kernels(timed, listed) == {1: 0, 2: 1, 3: 2}
    assert pair_kernels(timed[:3], listed) == {2: 1}
    assert pair_kernels([timed[1], timed[3], timed[2]], listed) == {}


def test_a_layer_is_not_found_inside_a_longer_name():
    relu = "[RELU]-[aten_ops.relu.default]-[/relu]"
    layers = {relu: 0, "/add": 1, f"Cast {relu}_output": 2, f"{relu}#2": 3}
    assert nodes_named(f"PWN({relu}#2, /add) + {relu}_myl0_4", layers) == [3, 1, 0]
    assert nodes_named(f"{relu}-[graph 1/0] + /add_1 + a/add", layers) == []
    assert nodes_named(f"Cast {relu}_output + x", layers) == [2]
