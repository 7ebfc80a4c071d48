"""No name or message of the user's steers the terminal, or starts a line of its own."""

import pytest
import torch

import debugtrt
from debugtrt.cli import main
from support import Applying, by_export

BAD = "\x1b[2J\nFORGED\u2028FORGED"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def notes(gm, info):
        if info.index == 0:
            info.findings.append({"message": BAD})

    names = {}
    source = "def block(x):\n    return x.sin().cos().lgamma()"
    exec(compile(source, f"model{BAD}.py", "exec"), names)
    model = type(f"Model{BAD}", (torch.nn.Sequential,), {})()
    model.add_module(f"block{BAD}", Applying(names["block"]))
    folder = tmp_path_factory.mktemp("recording")
    by_export(model, [torch.ones(2)], graph_hooks=[notes, debugtrt.Recorder(folder)])
    return str(folder)


@pytest.mark.parametrize(
    "words",
    [
        ["stages"],
        ["show", "0"],
        ["diff", "0"],
        ["why", "sin"],
        ["partitions"],
        ["kernels"],
        ["summary"],
        ["check", "--min-tensorrt", "100"],
    ],
    ids=lambda words: words[0],
)
def test_names_stay_text(folder, words, capsys):
    main([words[0], folder, *words[1:]])
    output = capsys.readouterr().out
    assert "FORGED" in output and "\x1b" not in output
    assert not [line for line in output.splitlines() if line.startswith("FORGED")]
