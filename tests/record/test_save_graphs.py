import re

import pytest
import torch

import debugtrt
from support import Events, InBlock, by_export, extra_pass


def folding():
    return InBlock(lambda x: x * torch.ones(2, device=x.device).exp()), [torch.ones(2)]


def names(folder):
    return sorted(file.name for file in folder.iterdir())


def test_one_folder_a_compile_and_only_the_stages_with_news(tmp_path):
    events = Events()
    for _ in range(2):
        events.clear()
        by_export(*folding(), graph_hooks=[debugtrt.SaveGraphs(tmp_path), events])

    assert names(tmp_path) == ["compile_000", "compile_001"]
    news = [i for i in events if i.changed or i.phase in ("input", "submodule")]
    assert names(tmp_path / "compile_001") == [
        f"{i.index:03}_{i.name}.txt" for i in news
    ]
    (folded,) = (tmp_path / "compile_001").glob("*_constant_fold.txt")
    assert re.search(
        r"%mul .*_frozen_param0.*# \(2,\)@float32  block  test_save", folded.read_text()
    )


def test_filters_and_unchanged_stages(tmp_path):
    hooks = [
        debugtrt.SaveGraphs(tmp_path / "all", unchanged=True),
        debugtrt.SaveGraphs(tmp_path / "phase", phases=debugtrt.Phase.PARTITION),
        debugtrt.SaveGraphs(tmp_path / "name", names=["constant_fold"]),
        events := Events(),
    ]
    by_export(*folding(), graph_hooks=hooks, dryrun=True)
    assert len(names(tmp_path / "all/compile_000")) == len(events)
    assert [name[4:] for name in names(tmp_path / "phase/compile_000")] == [
        "fast_partition.txt"
    ]
    assert [name[4:] for name in names(tmp_path / "name/compile_000")] == [
        "constant_fold.txt"
    ]
    with pytest.raises(ValueError, match="Choose from: input"):
        debugtrt.SaveGraphs(tmp_path, phases=["lowering"])


def test_a_dot_pair_marks_what_changed(tmp_path):
    hook = debugtrt.SaveGraphs(tmp_path, names="constant_fold", dot=True)
    by_export(*folding(), graph_hooks=hook, dryrun=True)
    before, after = (
        next(tmp_path.glob(f"*/*.{side}.dot")).read_text()
        for side in ("before", "after")
    )
    assert "exp (erased)" in before and "mul (edited)" in before
    assert "_frozen_param0 (created)" in after and "mul (edited)" in after
    assert "n0 -> " in after


def test_names_stay_text_in_file_names_and_dot(tmp_path):
    def hostile(gm, settings):
        setattr(gm, 'a"] b\\', torch.ones(1))
        with gm.graph.inserting_before(gm.graph.output_node()):
            gm.graph.get_attr('a"] b\\')
        return gm

    def tidy(gm, settings):
        gm.graph.eliminate_dead_code()
        return gm

    hostile.__name__ = "../../out side"
    hook = debugtrt.SaveGraphs(tmp_path / "out", names=[hostile.__name__], dot=True)
    with extra_pass(hostile), extra_pass(tidy):
        by_export(*folding(), graph_hooks=hook, dryrun=True)
    (dot,) = tmp_path.rglob("*.after.dot")
    assert dot.parent == tmp_path / "out/compile_000" and "out_side" in dot.name
    assert 'a\\"] b\\\\' in dot.read_text()
