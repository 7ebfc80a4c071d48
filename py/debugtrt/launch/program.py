"""Load and compile a saved `.pt2` program: `python -m debugtrt.launch.program FILE`."""

from __future__ import annotations

import contextlib
import logging
import re
import sys
import traceback
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..format.number_formats import QUANTIZE_OPS
from ..query.archives import DAMAGED

if TYPE_CHECKING:
    from torch.export import ExportedProgram


class ProgramError(Exception):
    """A file can't be loaded as an exported program."""


def check_program(path: Path) -> None:
    """Refuse what is plainly no `.pt2`, without importing torch."""
    if not path.is_file():
        raise ProgramError(f"{path} is not a file. Check the path.")
    if not zipfile.is_zipfile(path):
        raise ProgramError(
            f"{path} is no .pt2 archive. Write one with torch.export.save."
        )


def load_program(path: Path) -> ExportedProgram:
    """As with any use of `torch.export.load`, this unpickles: load only what you trust."""
    check_program(path)
    import torch

    from ..nogpu import machine, mode
    from ..nogpu.loading import every_gpu_as

    has_gpu = not mode.choose() and machine.torch_has_gpu()
    here = "cuda:0" if mode.has_software_gpu else "cpu"
    # On a bad file torch logs a traceback before it tries an old format, so mute its logger.
    logger = logging.getLogger("torch.export")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with contextlib.nullcontext() if has_gpu else every_gpu_as(here):
            program = torch.export.load(path)
    except Exception as error:
        if missing := _unregistered_ops(path):
            raise ProgramError(
                f"{path} uses {', '.join(missing)}, which nothing here has registered. "
                f"For `debugtrt reduce`, pass a file that registers the op(s) with --import FILE.py"
                f"{_hint(missing)}. For `run` and `fix`, write a script that registers the op(s) "
                "and then loads the model."
            ) from None
        reason = str(error).strip().partition("\n")[0]
        raise ProgramError(
            f"torch {torch.__version__} can't load {path}: {reason} "
            "Write it again with torch.export.save."
        ) from None
    finally:
        logger.disabled = was_disabled
    if program.example_inputs is None:
        raise ProgramError(f"{path} holds no example inputs. Export and save it again.")
    return program


def _unregistered_ops(path: Path) -> list[str]:
    import torch

    with contextlib.suppress(*DAMAGED), zipfile.ZipFile(path) as archive:
        graphs = (
            name
            for name in archive.namelist()
            if re.search(r"models/[^/]*\.json$", name)
        )
        text = b"".join(map(archive.read, graphs))
        used = re.findall(rb'"target": ?"torch\.ops\.(\w+)\.(\w+)', text)
        names = sorted({(space.decode(), op.decode()) for space, op in used})
        return [
            f"{s}.{op}" for s, op in names if not hasattr(getattr(torch.ops, s), op)
        ]
    return []


def _hint(ops: list[str]) -> str:
    is_modelopts = any(f"{op}.default" in QUANTIZE_OPS for op in ops)
    return "; `import modelopt.torch.quantization` is all that it needs" * is_modelopts


def compile_program(program: ExportedProgram, **options: Any) -> Any:
    """Compile with the program's own example inputs, on the GPU if there is one."""
    import torch
    import torch_tensorrt
    from torch.export.passes import move_to_device_pass
    from torch.utils._pytree import tree_map_only

    from ..nogpu import mode

    args, kwargs = program.example_inputs
    if mode.active is None:
        program = move_to_device_pass(program, "cuda")
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cuda, (args, kwargs))
    return torch_tensorrt.dynamo.compile(
        program, arg_inputs=list(args), kwarg_inputs=kwargs, **options
    )


def main(path: str) -> int:
    # Import this first, because the saved program may use ops that it registers.
    import torch_tensorrt  # noqa: F401

    from .child import Refusal, tell_parent

    try:
        program = load_program(Path(path))
    except ProgramError as error:
        tell_parent(Refusal(str(error)))
        return 2
    try:
        compile_program(program)
    except Exception as error:
        # No frame of the traceback is the user's, and the summary explains the failure.
        print(traceback.format_exception_only(error)[0], end="", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
