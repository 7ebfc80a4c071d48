"""Find the user's line in a node's stack trace."""

from __future__ import annotations

import functools
import importlib.util
import linecache
import ntpath
import os
import re
import sys
from typing import NamedTuple

_FRAME = re.compile(r'^ *File "(.*)", line (\d+), in .*(?:\n {4}(.*))?', re.M)
_IN_TORCH = re.compile(r"-packages[/\\]torch(_tensorrt)?[/\\]|^torch[/\\]|^<frozen ")


class SourceLine(NamedTuple):
    file: str
    line: int
    text: str

    @property
    def file_name(self) -> str:
        # ntpath splits at both kinds of slash, and the model may come from Windows.
        return ntpath.basename(self.file)

    def __str__(self) -> str:
        return f"{self.file_name}:{self.line}"


@functools.lru_cache(maxsize=4096)
def lines_in(trace: str) -> tuple[SourceLine, ...]:
    """The lines outside torch, outermost first.

    A model made only of torch's own modules has no such line, and gets torch's innermost.
    """
    # Skip FX's generated code, and the glue with which that calls a torch.cond branch.
    generated = ("<eval_with_key>", "<string>") if "<eval_with_key>" in trace else ()
    frames = [f for f in _FRAME.findall(trace) if not f[0].startswith(generated)]
    own = [f for f in frames if not is_library_file(f[0])]
    own = own or [f for f in frames if "/torch/nn/" in f[0].replace("\\", "/")][-1:]
    return tuple(source_line(file, int(line), text) for file, line, text in own)


def source_line(file: str, line: int, text: str) -> SourceLine:
    # A file that this process has not read may have changed since the model was traced.
    if not text and file in linecache.cache:
        text = linecache.getline(file, line)
    return SourceLine(_cell_of(file) or file, line, text.strip())


def _cell_of(file: str) -> str | None:
    """`In[3]`, if `file` is the name that IPython made up for that cell."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    # IPython has had this method since release 8.
    name_of = shell and getattr(shell.compile, "format_code_name", None)
    named = name_of and name_of(file)
    return str(named[1]) if named else None


@functools.lru_cache(maxsize=1024)
def is_library_file(file: str) -> bool:
    """Whether `file` is part of torch, Torch-TensorRT or Python itself."""
    # An exported program may come from another machine, with other paths.
    if _IN_TORCH.search(file):
        return True
    in_python = os.path.dirname(file) == os.path.dirname(os.__file__)
    return in_python or file.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    specs = map(importlib.util.find_spec, ("torch", "torch_tensorrt"))
    return tuple(os.path.dirname(s.origin) + os.sep for s in specs if s and s.origin)
