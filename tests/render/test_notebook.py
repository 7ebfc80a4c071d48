"""In a real IPython shell: lines are a cell's, a cell is a run, and answers display."""

import json

from support import python

CELLS = [
    "import debugtrt, torch\n"
    "from support import InBlock, by_export, extra_pass\n"
    "from verifying import COSINE\n"
    "hooks = debugtrt.Verify(collect=True), debugtrt.Recorder('out')",
    "def wave(x):\n    return x.exp().sin() if x.dim() < 2 else x",
    "with extra_pass(COSINE):\n"
    "    by_export(InBlock(wave), [torch.ones(2)], dryrun=True, graph_hooks=hooks)",
    "debugtrt.load('out').why()",
    "_ = by_export(InBlock(wave), [torch.ones(2)], dryrun=True, graph_hooks=hooks)",
    "debugtrt.load('out').check()",
    "debugtrt.load('out').summary()",
    "debugtrt.load('out').stages()",
]
SHELL = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell

shell, shown = InteractiveShell.instance(), []
for cell in json.loads(sys.argv[1]):
    done = shell.run_cell(cell, store_history=True)
    done.raise_error()
    shown.append(shell.display_formatter.format(done.result)[0])
print(json.dumps(shown))
"""


def test_a_model_is_mended_from_cell_to_cell(tmp_path):
    done = python(
        "-c", SHELL, json.dumps(CELLS), cwd=tmp_path, IPYTHONDIR=str(tmp_path)
    )
    assert done.returncode == 0, done.stdout + done.stderr
    *_, why, _, check, summary, stages = json.loads(done.stdout.splitlines()[-1])

    assert "your code   In[2]:2   return x.exp().sin()" in why["text/plain"]
    assert "x.dim() &lt; 2" in why["text/html"]
    assert check["text/plain"].startswith("Passed")
    assert "1 older run(s)" in check["text/plain"]
    assert summary["text/plain"].startswith("Passed: Verify found no fault.")
    assert stages["text/plain"].startswith("compile 0: compiled")
