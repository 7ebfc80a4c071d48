"""Corrections to upstream's own docs and examples, where a feature outdates them."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

_TEXTS = Path(__file__).parent / "upstream"
_SETTINGS = "docsrc/user_guide/compilation/compilation_settings.rst"
_DRY_RUN = "docsrc/tutorials/compilation_analysis/dryrun.rst"
_CACHE = "docsrc/tutorials/resource_memory/engine_cache.rst"
_DEBUG_ROW = r"(?m)^(?=   \* - ``debug``$)"


def _row(name: str, default: str, text: str) -> str:
    return f"   * - ``{name}``\n     - ``{default}``\n     - {text}\n"


def _corrections(feature: str) -> list[tuple[str, str, str]]:
    """(file, pattern, replacement). A release that lacks the passage needs no correction."""
    see = "See :ref:`inspecting_a_compile`."
    if feature == "graph_hooks":
        text = f"Functions to call with the graph after each stage. {see}"
        return [(_SETTINGS, _DEBUG_ROW, _row("graph_hooks", "()", text))]
    if feature == "layer_names":
        text = f"Tie each layer to its module, node and source line. {see}"
        return [(_SETTINGS, _DEBUG_ROW, _row("name_layers", "True", text))]
    if feature == "dryrun":
        reading = (_TEXTS / "10_dryrun/reading.rst").read_text("utf-8")
        return [
            (_DRY_RUN, r"(?s)(?<=-\n\n)A typical .*?\n(?=\n----\n)", reading),
            (
                _DRY_RUN,
                r"(?s)If the file already .*?\n\n",
                "Folders are created. A file that is in the way stays, and the report is\n"
                "saved as ``report.1.txt``, ``report.2.txt`` and so on.\n\n",
            ),
            # Two examples quote the old report. Keep only the part that is still printed.
            (
                "examples/dynamo/custom_kernel_plugins.py",
                r"(?m)(?<=% coverage\n)(?:#\n|# {7}.*\n)*# {7}.*\n",
                "#       ...\n",
            ),
            (
                "examples/dynamo/low_cpu_memory_compilation.py",
                r"(?s)Graph Structure:\n.*?\n(?=GraphModule\()",
                "",
            ),
        ]
    if feature == "debug":
        return [
            (
                _SETTINGS,
                r"(?m)(^   \* - ``debug``\n.*\n     - ).*",
                rf"\1Log the stages and nodes of this compile, and explain a failure. {see}",
            ),
            (_SETTINGS, r"``debug``, (?=``dryrun``)", ""),
            (_CACHE, r"``debug``, (?=``dryrun``)", ""),
            (_CACHE, r"``debug`` or (?=``dryrun``)", "``min_block_size`` or "),
            (
                "docsrc/debugging/troubleshooting.rst",
                r"(?s)(debug=True\)\n\n +)You should .*?\n\n",
                r"\1This logs each stage as it ends, and each node as it is converted.\n"
                r"      To follow TensorRT's builder as well, compile inside ``Debugger``.\n\n",
            ),
        ]
    return []


def corrected_docs(feature: str, read: Callable[[str], str | None]) -> dict[str, str]:
    files: dict[str, str] = {}
    for path, pattern, replacement in _corrections(feature):
        text = files.get(path) or read(path) or ""
        corrected = re.sub(pattern, replacement, text)
        if corrected != text:
            files[path] = corrected
    return files
