import pytest
import torch

import debugtrt
from support import PATHS, Events, InBlock, by_export, python


def with_constant(x):
    return x + torch.arange(4.0, device=x.device).sin()


def folding(path):
    """The event of `constant_fold`, and whether the constant's ops outlived it."""
    events, left = Events(), []

    def note(gm, info):
        if info.name == "constant_fold":
            left.append("aten.sin" in str(gm.graph))

    options = {"graph_hooks": [events, note], "dryrun": True}
    PATHS[path](InBlock(with_constant), [torch.ones(4)], **options)
    assert {e.name for e in events if e.skipped} <= {"constant_fold"}
    return next(e for e in events if e.name == "constant_fold"), left[0]


@pytest.mark.parametrize("path", PATHS)
def test_pass_is_off_inside_the_block_only(path, stand_in):
    with debugtrt.skip_passes("constant_fold"):
        event, left = folding(path)
    assert event.skipped and not event.changed and left
    event, left = folding(path)
    assert not event.skipped and event.changed and not left


def test_works_with_no_hook():
    with debugtrt.skip_passes("constant_fold"):
        compiled = by_export(InBlock(with_constant), [torch.ones(4)], dryrun=True)
    assert "aten.sin" in compiled.print_readable(print_output=False)


def test_blocks_nest_and_reach_pre_lowering():
    events = Events()
    with debugtrt.skip_passes("remove_detach"), debugtrt.skip_passes("constant_fold"):
        by_export(
            InBlock(torch.sin), [torch.ones(4)], graph_hooks=[events], dryrun=True
        )
    skipped = [(e.phase, e.name) for e in events if e.skipped]
    assert skipped == [
        ("pre_lowering", "remove_detach"),
        ("post_lowering", "constant_fold"),
    ]


def test_unknown_name_is_refused_with_the_valid_ones():
    refusal = (
        r"no lowering pass named 'constant_folding'.*constant_fold, .*remove_detach"
    )
    with (
        pytest.raises(ValueError, match=refusal),
        debugtrt.skip_passes("constant_folding"),
    ):
        pytest.fail("the block ran")


def test_command_line_refuses_an_unknown_name(tmp_path):
    program = torch.export.export(InBlock(torch.sin), (torch.ones(2),))
    torch.export.save(program, tmp_path / "model.pt2")
    done = python(
        "-m", "debugtrt", "run", "--skip-pass", "folding", "model.pt2", cwd=tmp_path
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr
    last = done.stderr.splitlines()[-1]
    assert "no lowering pass named 'folding'" in last and "constant_fold" in last
