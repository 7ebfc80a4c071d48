import json
import re
import signal
import threading

import pytest
import torch

import debugtrt
import models
import troubles
from debugtrt.nogpu.machine import torch_has_gpu
from support import PATHS, RELEASE, Events, InBlock, by_export, line_of, python


def failure(tmp_path, path, trouble):
    """The note on the exception, and the recording's answer."""
    troubles.skip_if_mended(trouble)
    with pytest.raises(Exception) as raised:
        PATHS[path](*trouble(), graph_hooks=debugtrt.Recorder(tmp_path), debug=True)
    (note,) = getattr(raised.value, "inner_exception", raised.value).__notes__
    recording = debugtrt.load(tmp_path)
    answer = recording.why()
    assert answer.text in note
    assert recording.why(f"Traceback ...\n{raised.value}").text == answer.text
    return answer.text, answer.to_dict()


def test_a_failure_in_decomposition(tmp_path):
    _, data = failure(tmp_path, "export", troubles.in_decomposition)
    assert data["stage"]["phase"] == "decomposition"
    assert "scatter_add" in data["node"]["target"]
    assert data["node"]["source"] == line_of(troubles.in_decomposition, "scatter_add")


@pytest.mark.smoke
@pytest.mark.parametrize("path", PATHS)
def test_a_failure_on_a_node_that_the_user_never_wrote(tmp_path, path, stand_in):
    if (RELEASE, path) == ((2, 11), "torch_compile"):
        pytest.skip("2.11 fails earlier, on a dynamic size that is passed in *args")
    text, data = failure(tmp_path, path, troubles.in_converter)
    node = data["node"]
    assert (node["name"], node["module"]) == ("_adaptive_avg_pool2d", "block")
    assert node["made_by"]["phase"] == "decomposition"
    assert node["source"] == line_of(troubles.in_converter, "interpolate")
    assert "functional.interpolate(bright" in text


def test_the_rejected_layer_is_blamed_and_the_workaround_works(tmp_path):
    text, data = failure(tmp_path, "export", troubles.in_a_lazily_checked_layer)
    assert text.startswith(
        "mul failed, but the cause is topk: TensorRT says: at least 2"
    )
    assert data["node"]["source"] == line_of(troubles.in_a_lazily_checked_layer, "topk")
    assert data["error"]["layer"] == "[TOPK]-[aten_ops.topk.default]-[block/topk_topk]"

    (op,) = re.findall(r'torch_executed_ops=\{"(.*)"\}', text)
    by_export(*troubles.in_a_lazily_checked_layer(), torch_executed_ops={op})


def test_a_bad_engine_input_is_blamed_on_its_producer(tmp_path):
    text, data = failure(tmp_path, "export", troubles.at_an_engine_input)
    assert "int16" in text and data["stage"]["name"].startswith("_run_on_acc")
    assert data["node"]["op"] == "call_function"
    assert data["node"]["source"] == line_of(troubles.at_an_engine_input, "int16")


def test_a_failed_build_names_the_engine_and_guesses_no_node(tmp_path):
    text, data = failure(tmp_path, "export", troubles.in_the_build)
    assert data["node"] is None and data["error"]["tensorrt"][0] in text
    assert text.startswith("Engine _run_on_acc_")


def test_what_a_recording_holds_and_what_it_does_not(tmp_path):
    def scale(x):
        return x * torch.tensor([1234.5, 1234.5], device=x.device)

    events = Events()
    hooks = [debugtrt.Recorder(tmp_path), events]
    by_export(InBlock(scale), [torch.full((2,), 6789.25)], graph_hooks=hooks)

    (file,) = tmp_path.iterdir()
    records = [json.loads(line) for line in file.read_text().splitlines()]
    for record in records:
        record.pop("sources", None)  # the line of code above does hold the number
    assert not re.search("1234.5|6789.25", json.dumps(records))
    (compile_,) = debugtrt.load(tmp_path).stages()
    told = [(info.index, info.phase, info.name, info.changed) for info in events]
    assert [
        (s["index"], s["phase"], s["name"], s["changed"]) for s in compile_["stages"]
    ] == told
    assert (
        compile_["status"] == "compiled"
        and compile_["settings"]["min_block_size"] == "1"
    )
    assert compile_["versions"]["torch"] == torch.__version__
    assert bool(compile_["gpu"]) == torch_has_gpu()
    (split,) = debugtrt.load(tmp_path).partitions()
    assert split.items() >= {"compile": 0, **events[-1].report.to_dict()}.items()


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSEGV])
def test_a_recording_survives_the_process(tmp_path, death):
    code = f"""if True:
        import os, models
        from support import *
        interpreter = torch_tensorrt.dynamo.conversion._TRTInterpreter.TRTInterpreter
        interpreter._create_timing_cache = lambda *args: os.kill(os.getpid(), {int(death)})
        by_export(*models.shared(), graph_hooks=debugtrt.Recorder("."))
    """
    assert python("-c", code, cwd=tmp_path).returncode == -death
    recording = debugtrt.load(tmp_path)
    assert recording.compile().status == "unfinished"
    assert re.search(r"in stage \d+ \(conversion _run_on_acc_0\)", recording.why().text)
    assert recording.why("sin").data["source"] == line_of(models.Shared, "x.sin()")


def test_threads_and_second_runs_share_a_folder(tmp_path):
    shared = debugtrt.Recorder(tmp_path)

    def compile_in_between(gm, info):
        if info.name == "constant_fold":
            options = {"graph_hooks": shared, "dryrun": True}
            thread = threading.Thread(
                target=by_export, args=models.lstm(), kwargs=options
            )
            thread.start()
            thread.join()

    by_export(*models.shared(), graph_hooks=[shared, compile_in_between], dryrun=True)
    by_export(*models.shared(), graph_hooks=debugtrt.Recorder(tmp_path), dryrun=True)
    recording = debugtrt.load(tmp_path)
    assert [c.status for c in recording.compiles] == ["compiled"] * 3
    graphs = [recording.show("compiled", n)["subgraphs"] for n in range(3)]
    assert graphs[0] == graphs[2] != graphs[1]


def test_an_unwritable_folder_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    for folder in (tmp_path / "file", tmp_path / "file/below"):
        with pytest.raises(OSError, match="Choose another folder"):
            debugtrt.Recorder(folder)
