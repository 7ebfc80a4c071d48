"""Record a model that is given as source text, as a user's edits would make it."""

import contextlib
import io
import runpy
import textwrap

import torch

import debugtrt
from support import DEVICE, InBlock, by_export


def function_from(folder, source):
    """The function `block` of a new model.py in `folder`."""
    folder.mkdir(exist_ok=True)
    (folder / "model.py").write_text(textwrap.dedent(source).lstrip("\n"))
    return runpy.run_path(str(folder / "model.py"), {"torch": torch})["block"]


def exported(folder, source, sizes=((2, 4),), hooks=(), **options):
    """The recording of a dry run, in which `block` is the module of that name."""
    model = InBlock(function_from(folder, source))
    options = {
        "dryrun": True,
        "graph_hooks": [*hooks, debugtrt.Recorder(folder)],
        **options,
    }
    with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
        by_export(model, [torch.ones(size) for size in sizes], **options)
    return debugtrt.load(folder)


def by_dynamo(folder, source, calls=((4,),), fullgraph=False, **options):
    """The same under torch.compile. Each call is a size, and then other arguments."""
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    hook = debugtrt.Recorder(folder)
    options = {"dryrun": True, "min_block_size": 1, "graph_hooks": hook, **options}
    compiled = torch.compile(
        function_from(folder, source),
        backend="tensorrt",
        options=options,
        fullgraph=fullgraph,
    )
    with torch.no_grad(), contextlib.redirect_stdout(io.StringIO()):
        for size, *others in calls:
            with contextlib.suppress(torch._dynamo.exc.Unsupported):
                compiled(torch.ones(size, device=DEVICE), *others)
    return debugtrt.load(folder)
