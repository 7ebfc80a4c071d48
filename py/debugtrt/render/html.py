"""The report as one HTML document."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from string import Template
from typing import Any

from .._version import __version__
from ..query.kernels.profiles import Paths
from ..query.model import Compile
from ..query.overview.graphs import graphs_of
from ..query.recording import Recording
from ..query.runs import RecordedRun, newest_run
from ..query.verdict import verdict_of
from ..query.why import READINGS
from . import layout
from .bundle import asset, bundle
from .comparison import comparison_sheet
from .data import count_findings, pack, summary
from .kernels import kernels_by_compile
from .overview import run_sheet
from .redact import shareable

# How every report starts, and so how an earlier one is recognised.
SIGNATURE = "<!doctype html>\n<!-- debugtrt report -->\n"
_STYLES = ("page", "panels", "sheets", "drawing", "frame", "compare")


def render(
    recording: Recording, *, source: bool = True, profile: Paths | None = None
) -> str:
    recording = recording if source else shareable(recording)
    compiles = recording.select(None)
    run = newest_run(compiles)
    index = _index(recording, source) | {
        "first": _first(run).number,
        "newestRun": [c.number for c in run],
        "readings": list(READINGS),
        "run": run_sheet(recording),
    }
    blocks = [_block("index", index), *_packed("compile", compiles, profile)]
    return _document("main", blocks)


def render_comparison(
    before: Recording, after: Recording, *, source: bool = True
) -> str:
    """The newest runs of two recordings, side by side."""
    whole = [side if source else shareable(side) for side in (before, after)]
    sides = [side.run(-1) for side in whole]
    sheet = comparison_sheet(*whole)
    blocks = [_block("index", sheet | {"sides": [_index(x, source) for x in sides]})]
    for place, side in enumerate(sides):
        shown = {pair["compiles"][place] for pair in sheet["pairs"]}
        compiles = [c for c in side.compiles if c.number in shown]
        blocks += _packed(f"side{place}", compiles, None)
    return _document("compare", blocks)


def _index(recording: Recording, source: bool) -> dict[str, Any]:
    graphs = {g.compile.number: g for run in recording.runs for g in graphs_of(run)}
    return {
        "name": recording.path.resolve().name,
        "version": __version__,
        "hasSource": source,
        "sizes": layout.SIZES,
        "compiles": [summary(graphs[c.number]) for c in recording.compiles],
    }


def _packed(prefix: str, compiles: list[Compile], profile: Paths | None) -> list[str]:
    kernels = kernels_by_compile(compiles, profile)
    return [
        _block(f"{prefix}-{c.number}", pack(c, kernels[c.number])) for c in compiles
    ]


def _document(entry: str, blocks: list[str]) -> str:
    """Text from a recording reaches the page only inside base64, never as markup."""
    script = bundle(entry)
    style = "".join(asset(f"{name}.css") for name in _STYLES)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return SIGNATURE + Template(asset("document.html")).substitute(
        policy=policy,
        style=f"<style>{style}</style>",
        entry=entry,
        controls=asset(f"{entry}.html"),
        scripts="\n".join([*blocks, f'<script type="module">{script}</script>']),
    )


def _first(run: list[Compile]) -> Compile:
    """The compile that `why` starts with; failing that, one with a warning."""
    failed = [c for c in reversed(run) if c.status != "compiled"]
    faulty = {fault.compile for fault in verdict_of(RecordedRun(None, run)).faults}
    alarming = [c for c in run if c.number in faulty]
    return [*failed, *alarming, *(c for c in run if count_findings(c)), run[-1]][0]


def _block(name: str, data: Any) -> str:
    text = json.dumps(data, separators=(",", ":"))
    packed = base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
    return f'<script type="application/gzip" id="{name}">{packed}</script>'


def _digest(text: str) -> str:
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return f"'sha256-{digest}'"
