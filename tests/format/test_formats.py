"""Every released format opens, and what later releases add does no harm."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import debugtrt
from debugtrt.format.findings import Facts, Finding, Place
from debugtrt.format.records import FORMAT
from debugtrt.format.remedy import Remedy

SAMPLES = Path(__file__).parents[1] / "samples"


def answers(folder):
    recording = debugtrt.load(folder)
    graphs = [recording.show(-1, number) for number in (0, 1)]
    nodes = [recording.why(name).to_dict() for name in ("_frozen_param0", "topk")]
    return recording.stages(), recording.why().to_dict(), graphs, nodes


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_each_format_has_a_sample_that_gives_the_same_explanation(version):
    recording = debugtrt.load(SAMPLES / f"format_{version}")
    assert [c.status for c in recording.compiles] == ["compiled", "failed"]
    assert recording.compile().failed.error.remedy == Remedy.excluding(
        "torch.ops.aten.topk.default"
    )
    answer, code = recording.why(), 'torch_executed_ops={"torch.ops.aten.topk.default"}'
    assert answer.to_dict()["error"]["way_round"] == code
    assert f"workaround  {code}" in answer.text
    assert recording.why("_frozen_param0").data["folded"][-1]["target"] == "scale.gain"


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_partition_report_gains_only_what_follows_from_it(version):
    report = debugtrt.load(SAMPLES / f"format_{version}").partitions(0)[0]
    inside = sum(s["ops"] for s in report["segments"] if s["runs_in"] == "tensorrt")
    assert report["tensorrt_ops"] == inside > 0
    assert [a["coverage"] for a in report["advice"] if a["present"]] == [
        report["tensorrt_share"]
    ]
    assert {segment["bytes_in"] for segment in report["segments"]} == {None}


@pytest.mark.parametrize("version", range(3, FORMAT + 1))
def test_kernels_and_dynamos_traces_open_whole(version):
    folder = SAMPLES / f"format_{version}"
    engines = debugtrt.load(folder).kernels(compile=0)["engines"]
    assert engines and all(engine["kernels"] for engine in engines)

    summary = debugtrt.load(folder / "dynamo").summary()
    assert [len(summary[key]) for key in ("graphs", "breaks", "recompiles")] == [
        4,
        2,
        2,
    ]
    assert summary["breaks"][0]["code"] == 'print("a graph break")'


def test_unknown_records_fields_and_columns_are_skipped(tmp_path):
    sample = SAMPLES / f"format_{FORMAT}"
    folder = shutil.copytree(sample, tmp_path / "later")
    for file in folder.glob("*.jsonl"):
        records = list(map(json.loads, file.read_text().splitlines()))
        columns = records[0]["columns"]
        for names in columns.values():
            names.insert(1, "later")
        for record in records:
            record["later"] = record.get("error", {})["later"] = [1]
            record.get("report", {})["later"] = 1
            for table in columns:
                for row in record.get(table, ()):
                    row.insert(1, {"later": 1})
        records.insert(3, {"type": "later", "index": "not a number"})
        file.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    assert answers(folder) == answers(sample)


def test_a_remedy_prints_as_code_and_survives_json():
    ops = ['a"b', "c"]
    remedy = Remedy({"torch_executed_ops": ops, "min_block_size": 1})
    assert eval(f"dict({remedy})") == {
        "torch_executed_ops": set(ops),
        "min_block_size": 1,
    }
    assert Remedy.from_dict(json.loads(json.dumps(remedy.to_dict()))) == remedy
    assert str(Remedy(skip_passes=["fold"])) == "with debugtrt.skip_passes('fold'): ..."


@pytest.mark.parametrize("version", range(3, FORMAT + 1))
def test_a_stage_after_which_a_hook_raised_is_there_once(version):
    recording = debugtrt.load(SAMPLES / f"format_{version}" / "stopped")
    compile_ = recording.compile()
    (build,) = [stage for stage in compile_.stages if stage.layers]
    assert compile_.failed is build and compile_.raised.type == "VerificationError"
    assert len(compile_.layers[compile_.raised.node]) == len(
        build.error.facts["layers"]
    )
    assert compile_.checks == ["Verify"] and len(recording.check().problems) == 1


@pytest.mark.parametrize("version", range(3, FORMAT + 1))
def test_titles_and_graph_breaks_are_fields(version):
    first, second, *_ = debugtrt.load(SAMPLES / f"format_{version}" / "dynamo").compiles
    assert (first.function, first.source.partition(":")[0]) == (
        "in_pieces",
        "make_sample.py",
    )
    assert first.break_source == second.source and "builtin" in first.break_reason
    assert second.from_dynamo and second.break_reason is None
    assert not debugtrt.load(SAMPLES / f"format_{version}").compile(0).from_dynamo


@pytest.mark.parametrize("in_a_log", [False, True])
@pytest.mark.parametrize(
    ("level", "verdict"), [("fault", "failed"), ("note", "passed")]
)
def test_a_later_kind_of_finding_counts_by_its_level(
    level, verdict, in_a_log, tmp_path
):
    good = min((SAMPLES / f"format_{FORMAT}").glob("*.jsonl"))
    file = Path(shutil.copy(good, tmp_path))
    if in_a_log:
        header = json.loads(good.read_text().partition("\n")[0])
        file = tmp_path / "later.jsonl"
        file.write_text(json.dumps({**header, "type": "later"}) + "\n")
    finding = {"kind": "later", "level": level, "message": "the third call differs"}
    with file.open("a") as stream:
        print(json.dumps({"type": "finding", "finding": finding}), file=stream)

    recording = debugtrt.load(tmp_path)
    assert recording.check().verdict == verdict
    assert ("the third call differs" in recording.why().text) == (level == "fault")


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["", "fault", "precision"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.dictionaries(
        st.sampled_from(
            [
                *Facts.__annotations__,
                *vars(Place()),
                "kind",
                "message",
                "level",
                "remedy",
                "mine",
            ]
        ),
        VALUES,
    )
)
def test_any_dict_is_the_same_after_being_a_finding(data):
    finding = Finding.from_dict(data)
    assert finding.to_dict() == data
    assert all(isinstance(text, str) for _, text in finding.rows if text is not None)
