import logging
import re
import warnings

import pytest
import torch

import debugtrt
import models
import troubles
from support import PATHS, Events, InBlock, by_export, line_of, python, torch_tensorrt


def logging_state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        logger.name: (logger.level, list(logger.handlers), logger.propagate)
        for logger in loggers
        if isinstance(logger, logging.Logger) and (logger.level or logger.handlers)
    }


@pytest.mark.smoke
@pytest.mark.parametrize("path", PATHS)
def test_debug_logs_this_compile_alone(path, stand_in, caplog):
    PATHS[path](*models.shared())  # lets torch set up its own loggers
    before, events = logging_state(), Events()
    caplog.clear()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        PATHS[path](*models.shared(), debug=True, graph_hooks=events)

    assert not [w for w in warned if "`debug`" in str(w.message)]
    ours = [
        r.getMessage() for r in caplog.records if r.name.startswith("torch_tensorrt.")
    ]
    stage = r"Stage (\d+) \w+ (\S+)(?: in \S+)?: \d+ added, \d+ removed, \d+ edited, [\d.]+ ms"
    lines = [found.groups() for text in ours if (found := re.fullmatch(stage, text))]
    assert lines == [(str(info.index), info.name) for info in events]
    shown = [i.name for i in events if i.changed or i.phase in ("input", "submodule")]
    assert re.findall(r"^Graph after (\S+):", "\n".join(ours), re.M) == shown
    assert any(text.startswith("Converted node step.1/tanh ") for text in ours)
    assert sum("The graph consists of" in text for text in ours) == 1

    assert logging_state() == before
    caplog.clear()
    PATHS[path](*models.shared())
    quiet = [r.name for r in caplog.records if r.levelno < logging.WARNING]
    assert not [name for name in quiet if name.startswith("torch_tensorrt")]


def test_the_counts_in_a_stage_line(caplog):
    model = InBlock(lambda x: x * torch.ones(2, device=x.device).exp())
    by_export(model, [torch.ones(2)], debug=True, dryrun=True)
    assert re.search(r"constant_fold: 1 added, [12] removed, 1 edited", caplog.text)


@pytest.mark.parametrize("path", PATHS)
def test_a_failure_gains_a_note_and_leaves_logging_as_it_was(path, stand_in):
    troubles.skip_if_mended(troubles.in_a_lazily_checked_layer)
    PATHS[path](*models.shared(), dryrun=True)
    before = logging_state()
    with pytest.raises(Exception) as raised:
        PATHS[path](*troubles.in_a_lazily_checked_layer(), debug=True)
    (note,) = getattr(raised.value, "inner_exception", raised.value).__notes__
    assert re.search(r"topk\w*( failed)?: TensorRT says: at least 2 dimensions", note)
    assert line_of(troubles.in_a_lazily_checked_layer, "torch.topk") in note
    assert logging_state() == before


def test_with_logging_unconfigured_it_prints_once_and_configures_nothing():
    code = """if True:
        import logging
        from support import *
        by_export(InBlock(torch.sin), [torch.ones(2)], debug=True)
        print(logging.root.handlers, logging.getLogger("torch_tensorrt").handlers)
    """
    done = python("-c", code)
    assert done.stderr.count("Stage 0 input") == 1
    assert done.stdout.endswith("[] []\n")


@pytest.mark.parametrize("level", ["debug", "error"])
def test_debug_works_inside_debugger(level, tmp_path):
    code = f"""if True:
        from support import *
        options = dict(logging_dir=".", engine_builder_monitor=False)
        with torch_tensorrt.dynamo.Debugger({level!r}, **options):
            by_export(InBlock(torch.sin), [torch.ones(2)], debug=True)
    """
    done = python("-c", code, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count("Stage 0 input") == 1


@pytest.mark.parametrize("debug", [True, False])
def test_debug_builds_with_detailed_verbosity(debug, monkeypatch):
    interpreter = torch_tensorrt.dynamo.conversion._TRTInterpreter.TRTInterpreter
    configure, seen = interpreter._populate_trt_builder_config, []

    def watching(*args):
        config = configure(*args)
        seen.append(config.profiling_verbosity.name)
        return config

    monkeypatch.setattr(interpreter, "_populate_trt_builder_config", watching)
    by_export(*models.shared(), debug=debug)
    assert seen == ["DETAILED" if debug else "LAYER_NAMES_ONLY"]


def test_the_counts_are_those_of_a_recording(caplog, tmp_path):
    options = {"graph_hooks": debugtrt.Recorder(tmp_path), **troubles.FOUR_FALLBACKS}
    by_export(*troubles.four_fallbacks(), debug=True, **options)
    logged = re.findall(r": (\d+) added, (\d+) removed, (\d+) edited", caplog.text)
    keys = ("added", "removed", "edited")
    stages = debugtrt.load(tmp_path).stages()[0]["stages"]
    assert logged == [tuple(str(stage[key]) for key in keys) for stage in stages]


def test_debug_does_not_reuse_an_engine_that_lacks_layer_details():
    from torch_tensorrt.dynamo._engine_cache import BaseEngineCache

    gm, settings = (
        torch.fx.symbolic_trace(torch.nn.Tanh()),
        torch_tensorrt.dynamo.CompilationSettings,
    )
    keys = {BaseEngineCache.get_hash(gm, [], settings(debug=d)) for d in (True, False)}
    assert len(keys) == 2


def test_a_modules_name_stays_text_in_notes_and_reports(capsys):
    def named(module):
        model = torch.nn.Sequential()
        model.add_module("red\x1b[31m\nforged", module)
        return model

    by_export(named(InBlock(torch.digamma)), [torch.ones(2)], dryrun=True)
    model, inputs, dynamic = troubles.in_converter()
    with pytest.raises(AssertionError) as raised:
        by_export(InBlock(named(model)), inputs, dynamic, debug=True)
    for text in (capsys.readouterr().out, raised.value.__notes__[0]):
        assert r"red\x1b[31m\nforged" in text and "\x1b" not in text
