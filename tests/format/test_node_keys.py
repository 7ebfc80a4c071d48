import runpy

import torch

import debugtrt
from support import InBlock, by_export

SOURCE = """
def block(x):
    x = x.sin().sin()
    x = x.lgamma()
    return x.sin()
"""


def ops_by_key(folder, source, **options):
    folder.mkdir()
    (folder / "model.py").write_text(source)
    model = InBlock(runpy.run_path(str(folder / "model.py"))["block"])
    hook = debugtrt.Recorder(folder / "recording")
    by_export(model, [torch.ones(2)], graph_hooks=hook, dryrun=True, **options)
    compile_ = debugtrt.load(hook.directory).compile()
    keys = compile_.keys(compile_.stages[-1])
    assert len(set(keys.values())) == len(keys)
    return {key: compile_.node(number) for number, key in keys.items()}


def test_a_key_survives_renumbering_shifted_lines_and_another_partition(tmp_path):
    edited = SOURCE.replace("(x):\n", "(x):\n    x = (x + 1).sin()\n")
    before = ops_by_key(tmp_path / "a", SOURCE)
    after = ops_by_key(tmp_path / "b", edited, use_fast_partitioner=False)

    assert {key.code for key in after.keys() - before.keys()} == {"x = (x + 1).sin()"}
    renamed = {
        node.name: after[key].name
        for key, node in before.items()
        if node.op == "call_function"
    }
    assert renamed == {
        "sin": "sin_1",
        "sin_1": "sin_2",
        "lgamma": "lgamma",
        "sin_2": "sin_3",
    }
