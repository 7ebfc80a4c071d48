"""`why` answers for the newest run, with all that went wrong in it."""

import json
from pathlib import Path

import debugtrt
from debugtrt.format.records import FORMAT

GOOD, BAD = sorted(
    (Path(__file__).parents[1] / f"samples/format_{FORMAT}").glob("*.jsonl")
)


def recording_of(folder, *compiles):
    """Each is (sample file, run, edit of its records)."""
    for number, (sample, run, edit) in enumerate(compiles):
        records = list(map(json.loads, sample.read_text().splitlines()))
        records[0].update(run=run, started=f"2026-01-01T00:00:0{number}")
        records = edit(records) or records
        (folder / f"{number}.jsonl").write_text(
            "".join(f"{json.dumps(r)}\n" for r in records)
        )
    return debugtrt.load(folder)


def same(records):
    pass


def test_a_fixed_model_no_longer_opens_on_its_old_failure(tmp_path):
    recording = recording_of(tmp_path, (BAD, "a", same), (GOOD, "b", same))
    answer = recording.why()
    assert (answer.kind, answer.data["compile"]) == ("success", 1)
    assert "1 older run(s), which are left out; compile 0 went wrong" in answer.text
    assert recording.why(compile=0).kind == "failure"
    assert recording.why("topk").data["compile"] == 0
    assert [found["compile"] for found in recording.stages()] == [0, 1]


def test_every_distinct_failure_and_alarm_of_a_run_is_shown(tmp_path):
    def another_reason(records):
        records[-1]["error"]["reason"] = "another reason"

    def with_an_alarm(records):
        records[-1]["findings"] = [
            {"kind": "converter_failure", "message": "cos would fail"}
        ]

    files = (BAD, same), (BAD, another_reason), (BAD, same), (GOOD, with_an_alarm)
    answer = recording_of(tmp_path, *((file, "a", edit) for file, edit in files)).why()
    everything = [answer.to_dict(), *answer.to_dict()["others"]]
    assert [(a["kind"], a["compile"]) for a in everything] == [
        ("failure", 2),
        ("failure", 1),
        ("finding", 3),
    ]
    assert "another reason" in answer.text and "cos would fail" in answer.text
