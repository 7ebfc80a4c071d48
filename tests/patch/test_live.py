import contextlib
import dataclasses
import inspect
import shutil
import sys
import traceback
import types
import warnings
import zipfile
from pathlib import Path

import pytest
import torch

import debugtrt
import troubles
from debugtrt.core.origin import source_of
from debugtrt.patch import live
from debugtrt.patch.installed import installed
from debugtrt.patch.rewrite import rewrite
from support import (
    PATHS,
    Events,
    InBlock,
    by_export,
    export,
    line_of,
    python,
    torch_tensorrt,
)


@pytest.fixture
def detached():
    debugtrt.detach()
    yield
    debugtrt.attach()


def upstream_state():
    """Every global of upstream's, and every function's and class's contents."""

    def contents(value, depth=0):
        if isinstance(value, types.FunctionType) and depth < 3:
            inner = [
                contents(c.cell_contents, depth + 1) for c in value.__closure__ or ()
            ]
            keywords = sorted(value.__kwdefaults__ or ())
            return (
                value.__code__,
                len(value.__defaults__ or ()),
                keywords,
                sorted(vars(value)),
                inner,
            )
        if isinstance(value, type) and not depth:
            return {
                k: contents(v, 1)
                for k, v in vars(value).items()
                if k != "__slotnames__"
            }
        return None

    return {
        (module_name, name): contents(value)
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("torch_tensorrt")
        for name, value in vars(module).items()
        if name != "__warningregistry__"
    }


def frame_filter():
    return torch.fx.proxy.TracerBase._filter_traceback_frames


def events_of_a_compile():
    events = Events()
    by_export(InBlock(torch.sin), [torch.ones(2)], graph_hooks=events, dryrun=True)
    return len(events)


def test_detach_undoes_everything_and_attach_is_idempotent(detached):
    assert events_of_a_compile() == 0
    stock = upstream_state()
    assert frame_filter().__module__ == "torch.fx.proxy"
    debugtrt.attach()
    assert frame_filter().__module__ != "torch.fx.proxy"
    attached, count = upstream_state(), events_of_a_compile()
    debugtrt.attach()
    assert upstream_state() == attached != stock
    assert events_of_a_compile() == count > 10
    debugtrt.detach()
    assert upstream_state() == stock
    assert frame_filter().__module__ == "torch.fx.proxy"


@pytest.mark.parametrize("path", PATHS)
def test_detaching_during_a_compile_takes_effect_after_it(path, detached, stand_in):
    debugtrt.attach()
    hooks = [lambda gm, info: debugtrt.detach(), events := Events()]
    PATHS[path](InBlock(torch.sin), [torch.ones(2)], graph_hooks=hooks)
    assert events[-1].phase == "compiled" and events.of("conversion")
    assert events_of_a_compile() == 0


def test_a_saved_program_has_a_helpers_line_but_not_its_text(tmp_path):
    def helper(x):
        return x.sin()  # a trade secret

    program = export(InBlock(helper), [torch.ones(2)])
    source = source_of(program.graph.output_node().all_input_nodes[0])
    assert (str(source), source.text[:14]) == (line_of(helper, "sin"), "return x.sin()")
    torch.export.save(program, tmp_path / "model.pt2")
    with zipfile.ZipFile(tmp_path / "model.pt2") as archive:
        saved = b"".join(map(archive.read, archive.namelist()))
    assert b"in helper" in saved and b"trade secret" not in saved


def test_attaching_is_all_or_nothing(detached, monkeypatch):
    stock, package = upstream_state(), installed()
    swap = live._Module._swap

    def fail_late(self, qualname, edits):
        if qualname.endswith("is_node_supported"):
            raise LookupError("replaced")
        swap(self, qualname, edits)

    with (
        monkeypatch.context() as patch,
        pytest.raises(debugtrt.PatchError, match="replaced"),
    ):
        patch.setattr(live._Module, "_swap", fail_late)
        live.apply(rewrite(package, is_live=True))
    assert upstream_state() == stock


def test_the_options_are_real_parameters_and_fields():
    parameters = inspect.signature(torch_tensorrt.dynamo.compile).parameters
    fields = [
        field.name
        for field in dataclasses.fields(torch_tensorrt.dynamo.CompilationSettings)
    ]
    assert parameters["graph_hooks"].default == () and "graph_hooks" in fields
    assert "graph_hooks (" in torch_tensorrt.dynamo.compile.__doc__
    compile_module = torch_tensorrt.dynamo._compiler.compile_module
    assert next(iter(inspect.signature(compile_module).parameters)) == "gm"


def test_tracebacks_show_the_lines_that_stock_shows(detached):
    def upstream_lines():
        with pytest.raises(AssertionError) as raised:
            by_export(*troubles.in_converter(), graph_hooks=Events())
        frames = traceback.extract_tb(raised.tb)
        return [
            (frame.filename, frame.name, frame.lineno)
            for frame in frames
            if "/torch_tensorrt/" in frame.filename
            and not frame.line.startswith(("@", "def "))
        ]

    stock = upstream_lines()
    debugtrt.attach()
    assert upstream_lines() == stock and len(stock) > 6


def test_upstreams_warnings_still_point_at_the_caller():
    program = export(InBlock(torch.sin), [torch.ones(2)])
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        options = {"truncate_long_and_double": True, "dryrun": True}
        torch_tensorrt.dynamo.compile(program, program.example_inputs[0], **options)
    assert [w.filename for w in warned if "truncate_long" in str(w.message)] == [
        __file__
    ]


def test_importing_debugtrt_imports_no_torch():
    done = python(
        "-c", "import debugtrt, sys; debugtrt.load; print('torch' in sys.modules)"
    )
    assert done.stdout == "False\n"


def test_attaching_to_an_upstream_that_is_imported_already():
    code = """if True:
        import sys, debugtrt
        debugtrt.detach()  # with no GPU, upstream can't be imported wholly alone
        import torch, torch_tensorrt
        sys.meta_path[:] = [f for f in sys.meta_path if "debugtrt" not in repr(f)]
        for name in [name for name in sys.modules if name.startswith("debugtrt")]:
            del sys.modules[name]
        from support import *
        by_export(InBlock(torch.sin), [torch.ones(2)], graph_hooks=(events := Events()))
        print(events[-1].phase)
    """
    done = python("-c", code)
    assert done.stdout.endswith("compiled\n"), done.stderr


def test_a_release_that_does_not_fit_is_named_and_left_alone(tmp_path):
    root = Path(torch_tensorrt.__file__).parent
    shutil.copytree(
        root, tmp_path / "torch_tensorrt", ignore=shutil.ignore_patterns("include")
    )
    manager = tmp_path / "torch_tensorrt/dynamo/lowering/passes/pass_manager.py"
    manager.write_text(
        manager.read_text()
        .replace("_pass(out", "[_pass][0](out")
        .replace("= _pass(", "= [_pass][0](")
    )
    code = """if True:
        import debugtrt, torch_tensorrt
        print(hasattr(torch_tensorrt.dynamo.CompilationSettings(), "name_layers"))
        debugtrt.hooks(print)
    """
    done = python("-c", code, cwd=tmp_path)
    assert done.stdout.endswith("False\n")
    warning, error = done.stderr.split("Traceback")
    for text in (warning, error):
        assert "Redirect('_pass', 'hooks.run_pass'" in text and "2.11 to 2.15" in text

    doctor = python("-m", "debugtrt", "doctor", cwd=tmp_path)
    assert doctor.returncode == 1 and doctor.stdout.count("  does not fit  ") == 1


@pytest.mark.smoke
def test_doctor():
    done = python("-m", "debugtrt", "doctor")
    assert done.returncode == 0 and done.stdout.count("  applied  ") > 100
    assert torch_tensorrt.__version__ in done.stdout and "\nGPU " in done.stdout
    assert "_filter_traceback_frames" in done.stdout


def test_a_function_with_a_closure_can_be_decorated_in_place():
    step = 3

    def add(x):
        return x + step

    with contextlib.ExitStack() as undo:
        live.decorate(add, lambda usual: lambda x: -usual(x), undo)
        assert add(1) == -4
    assert add(1) == 4
