"""The page's Precision view: what each quantizer costs, and what the kernels run in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..format.number_formats import BITS
from ..query.document import Mention, Phrase
from ..query.kernels import text
from ..query.model import Compile
from .tables import Tables

Data = Mapping[str, Any]
_QUANTIZER_COLUMNS = [
    "share of the error",
    "format",
    "dB",
    "clipped",
    "to zero",
    "quantizer",
]


def precision_sheet(
    compile_: Compile,
    report: Data,
    kernels: Sequence[tuple[Mention, Data]],
    tables: Tables,
) -> list[dict[str, Any]] | None:
    """Sections, each with a title and tables. A cell is [text, bar from 0 to 1, colour]."""
    sections = [
        *_of_quantizers(compile_, tables),
        *_of_kernels(compile_, report, kernels, tables),
    ]
    return sections or None


def colour_of(precision: str | None) -> str:
    """The name of a class in `sheets.css`."""
    return f"bits{min(BITS[precision], 32)}" if precision in BITS else ""


def _of_quantizers(compile_: Compile, tables: Tables) -> Iterator[dict[str, Any]]:
    def link(path: str) -> Mention:
        return Mention(path, "module" if path in tables.text.numbers else "code", path)

    for finding in compile_.findings:
        listed = (
            finding.facts.get("quantizers") if finding.kind == "quantization" else None
        )
        rows, by_module = [], Counter[str]()
        # Any hook can write a finding, so each row is checked.
        for row in listed if isinstance(listed, list) else ():
            if not (
                isinstance(row, dict) and isinstance(name := row.get("module"), str)
            ):
                continue
            cost, form = _share(row.get("cost")), str(row.get("format"))
            decibels = row.get("snr_db")
            cells = [
                _bar(cost),
                [form, None, colour_of(form)],
                [f"{decibels:.0f}" if isinstance(decibels, float) else "-", None, ""],
                *(_bar(_share(row.get(key))) for key in ("clipped", "zeroed")),
            ]
            cause = f"  {row['cause']}" if row.get("cause") else ""
            rows.append([cells, tables.phrase(Phrase(link(name), cause))])
            parts = name.split(".")
            by_module.update(
                {".".join(parts[:end]): cost or 0 for end in range(1, len(parts))}
            )
        # Leave out a module whose whole error comes from one child.
        children = {(path.rpartition(".")[0], cost) for path, cost in by_module.items()}
        modules = [
            [[_bar(cost)], tables.phrase(Phrase(link(path)))]
            for path, cost in by_module.most_common()
            if (path, cost) not in children and cost
        ]
        if rows:
            both = [
                [_QUANTIZER_COLUMNS, rows],
                [["share of the error", "module"], modules],
            ]
            yield {"title": "Quantizers", "note": str(finding), "tables": both}


def _of_kernels(
    compile_: Compile,
    report: Data,
    kernels: Sequence[tuple[Mention, Data]],
    tables: Tables,
) -> Iterator[dict[str, Any]]:
    if not any(kernel["precision"] for _, kernel in kernels):
        return
    work = report.get("precision")

    def chip(precision: str | None) -> list[Any]:
        return [precision or "unknown", None, colour_of(precision)]

    shares = [
        [[[f"{share:.3g}%", share / 100, colour_of(name)]], tables.phrase(name)]
        for name, share in (work["shares"].items() if work else ())
    ]
    wider = [
        [
            [chip(layer["precision"])],
            tables.phrase(
                Phrase(
                    Mention(layer["node"], "node", layer["id"]),
                    f" {text.why_wider(layer)}",
                )
            ),
        ]
        for layer in (work["run_wider"] if work else ())
        if layer["compile"] == compile_.number
    ]
    listed = [
        [
            [chip(kernel["precision"])],
            tables.phrase(Phrase(mention, f"  {text.places_of(kernel)}")),
        ]
        for mention, kernel in kernels
    ]
    yield {
        "title": "Kernels",
        "note": "A kernel's precision is that of its operands.",
        "tables": [
            [["multiply-adds", "of the run"], shares],
            [["precision", "quantized, and runs wider"], wider],
            [["precision", "kernel"], listed],
        ],
    }


def _share(value: Any) -> float | None:
    return value if isinstance(value, float) and 0 <= value <= 1 else None


def _bar(share: float | None) -> list[Any]:
    return ["-" if share is None else f"{share:.1%}", share or 0, ""]
