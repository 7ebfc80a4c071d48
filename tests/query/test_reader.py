import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import debugtrt
from debugtrt.cli import main
from debugtrt.format.findings import Finding
from debugtrt.query import archives

SAMPLE = Path(__file__).parents[1] / "samples/format_1"


def everything(recording):
    """The answer to every query."""
    answers = [recording.stages(), recording.partitions(), recording.why().to_dict()]
    for compile_ in recording.compiles:
        for stage in compile_.stages:
            answers.append(recording.show(stage.index, compile_.number))
            answers.append(recording.diff(stage.index, compile=compile_.number))
        for *_, node in compile_.history:
            answers.append(recording.why(node.name, compile_.number).text)
    return answers


def first_file(folder):
    return min(folder.iterdir())


def test_the_format_1_sample_opens_whole():
    recording = debugtrt.load(SAMPLE)
    good, bad = recording.compiles
    assert (good.status, bad.status) == ("compiled", "failed")
    assert (len(good.stages), good.versions["torch_tensorrt"]) == (29, "2.13.0")
    assert recording.partitions(0)[0]["fallbacks"][0]["reason"] == "no_converter"
    assert recording.why("_frozen_param0").data["folded"][-1]["target"] == "scale.gain"
    assert recording.why().text.startswith("mul failed, but the cause is topk")
    assert [f.to_dict() for f in good.findings] == [
        {"kind": "note", "message": "a finding"}
    ]
    assert everything(recording)


def test_moved_and_with_crlf_and_a_bom_it_reads_the_same(sample):
    for file in sample.iterdir():
        file.write_bytes(
            b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
        )
    moved = sample.rename(sample.with_name("moved [here] é"))
    assert everything(debugtrt.load(moved)) == everything(debugtrt.load(SAMPLE))


def test_a_torn_last_line_loses_only_that_line(sample):
    file = first_file(sample)
    file.write_bytes(file.read_bytes()[:-20])
    torn, whole = (debugtrt.load(folder).compile(0) for folder in (sample, SAMPLE))
    assert torn.stages == whole.stages[:-1] and torn.running.name == "compiled"


def replace_line(number, text):
    def damage(file):
        lines = file.read_bytes().splitlines(keepends=True)
        lines[number] = text(lines[number]) if callable(text) else text
        file.write_bytes(b"".join(lines))

    return damage


def grow_sparsely(file):
    with file.open("r+b") as stream:
        stream.truncate(archives.MAX_FILE_BYTES + 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: shutil.rmtree(file.parent), "does not exist"),
        (
            lambda file: [f.write_text("") for f in file.parent.iterdir()],
            "no recorded compile",
        ),
        (lambda file: file.write_bytes(file.read_bytes()[:40]), "cut short"),
        (lambda file: file.write_bytes(b"\x80\x04K\x01.\n"), "no debugtrt recording"),
        (replace_line(4, b"{oops\n"), "corrupt at line 5"),
        (replace_line(4, b""), "corrupt at line"),
        (
            replace_line(0, lambda line: line.replace(b'"format":1', b'"format":99')),
            "Upgrade",
        ),
        (replace_line(2, b"[" * 200_000 + b"\n"), "nested too deeply"),
        (
            replace_line(
                2,
                lambda x: x.replace(
                    b'"graphs":{"":[0,', b'"graphs":{"":[0,99999999999,0,'
                ),
            ),
            "corrupt at line 3",
        ),
        (grow_sparsely, "too large"),
    ],
)
@pytest.mark.parametrize("command", ["stages", "why"])
def test_bad_input_gets_one_line(sample, damage, message, command, capsys):
    max(sample.iterdir()).unlink()
    damage(first_file(sample))
    assert main([command, str(sample)]) == 2
    output = capsys.readouterr()
    (line,) = output.err.splitlines()
    assert message in line and output.out == ""


RECORDS = [json.loads(line) for line in max(SAMPLE.iterdir()).read_text().splitlines()]
TELLING = [i for i, r in enumerate(RECORDS) if i == 0 or {"graphs", "error"} & set(r)]
junk = st.sampled_from(
    [None, True, -1, 3, 10**12, 0.5, "", "x", [], [[]], [1], {}, {"a": 1}]
)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.sampled_from(TELLING), st.lists(st.integers(0, 99), min_size=1, max_size=4), junk
)
@example(0, [6, 0, 0], [])  # a setting's name
def test_any_wrong_value_is_refused_or_harmless(line, route, value):
    records = json.loads(json.dumps(RECORDS))
    holder, key = records, line
    for step in route:
        inner = holder[key]
        if isinstance(inner, (dict, list)) and inner:
            keys = list(inner) if isinstance(inner, dict) else range(len(inner))
            holder, key = inner, keys[step % len(keys)]
    holder[key] = value

    with tempfile.TemporaryDirectory() as folder:
        text = "".join(f"{json.dumps(record)}\n" for record in records)
        Path(folder, "compile.jsonl").write_text(text)
        for query in (
            ["stages"],
            ["why"],
            ["why", "topk"],
            ["show", "-1"],
            ["diff", "0", "-1"],
            ["partitions"],
        ):
            assert main([query[0], folder, *query[1:]]) in (0, 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda file: file.write_text('{"loss": 0.5}\n'),
        lambda file: file.write_text('{"type": "comp'),
        lambda file: file.write_text('{"type": "compile", "format": 99}\n'),
        lambda file: file.symlink_to("nowhere"),
        Path.mkdir,
        os.mkfifo,
    ],
)
def test_one_bad_file_costs_one_file(sample, make, capsys):
    make(sample / "bad\x1b[2J.jsonl")
    assert debugtrt.load(sample).stages() == debugtrt.load(SAMPLE).stages()
    (warning,) = capsys.readouterr().err.splitlines()
    assert "left out" in warning and "bad\\x1b[2J.jsonl" in warning


def test_a_finding_that_is_text_does_not_spoil_an_old_file(sample):
    file = first_file(sample)
    old = b'{"kind":"note","message":"a finding"}'
    file.write_bytes(file.read_bytes().replace(old, b'"text"'))
    assert debugtrt.load(sample).compile(0).findings == [Finding("", "text")]


def packed(folder, kind):
    return Path(
        shutil.make_archive(folder.parent / "r", kind, folder.parent, folder.name)
    )


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_opens_as_its_folder(sample, kind, capsys):
    (sample / "metrics.jsonl").write_text("[1]\n")
    archive = packed(sample, kind)
    assert everything(debugtrt.load(archive)) == everything(debugtrt.load(SAMPLE))
    assert "metrics.jsonl" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_cut_or_swollen_archive_is_refused(sample, kind, monkeypatch):
    archive = packed(sample, kind)
    with monkeypatch.context() as patch:
        patch.setattr(archives, "MAX_FILE_BYTES", 1000)
        with pytest.raises(debugtrt.RecordingError, match="too large"):
            debugtrt.load(archive)
    archive.write_bytes(archive.read_bytes()[:300])
    with pytest.raises(debugtrt.RecordingError, match="Make the archive again"):
        debugtrt.load(archive)


def test_a_line_that_exhausts_memory_is_refused(tmp_path):
    (tmp_path / "huge.jsonl").write_bytes(b"[" + b"[]," * 4_500_000 + b"0]\n")
    done = subprocess.run(
        [sys.executable, "-m", "debugtrt", "stages", tmp_path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (300 << 20,) * 2),
    )
    assert done.returncode == 2 and "not enough memory" in done.stderr


@pytest.mark.parametrize(
    ("piece", "mebibytes"),
    [
        *((b"\n", 100), (b"\n", 200), (b"[],", 100), (b"[],", 180)),
        (b'{"type":"later","a":[' + b"[]," * 50_000 + b"0]}\n", 100),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_small_archive_of_much_junk_is_refused_within_limits(
    piece, mebibytes, tmp_path
):
    header = first_file(SAMPLE).read_bytes().partition(b"\n")[0]
    with zipfile.ZipFile(
        tmp_path / "r.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        for number in range(4):
            junk = piece * ((mebibytes << 18) // len(piece))
            archive.writestr(f"{number}.jsonl", header + b"\n" + junk)

    def limited():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    command = [sys.executable, "-m", "debugtrt", "check", tmp_path / "r.zip"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limited)
    assert done.returncode == 2 and "too large" in done.stderr
