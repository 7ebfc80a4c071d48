"""The report as one HTML document."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from string import Template
from typing import Any

from .._version import __version__
from ..query.model import Compile
from ..query.profiles import Paths
from ..query.recording import Recording
from ..query.runs import newest_run
from . import layout
from .bundle import asset, bundle
from .data import pack, summary
from .kernels import kernels_by_compile
from .redact import shareable

# How every report starts, and so how an earlier one is recognised.
SIGNATURE = "<!doctype html>\n<!-- debugtrt report -->\n"
_STYLES = ("page", "panels", "sheets", "drawing", "frame")


def render(
    recording: Recording, *, source: bool = True, profile: Paths | None = None
) -> str:
    """Text from the recording reaches the page only inside base64, never as markup."""
    recording = recording if source else shareable(recording)
    compiles = recording.select(None)
    run = newest_run(compiles)
    index = {
        "name": recording.path.resolve().name,
        "version": __version__,
        "hasSource": source,
        "first": _first(run).number,
        "newestRun": [c.number for c in run],
        "sizes": layout.SIZES,
        "compiles": list(map(summary, compiles)),
    }
    blocks = [_block("index", index)]
    kernels = kernels_by_compile(compiles, profile)
    blocks += [
        _block(f"compile-{c.number}", pack(c) | kernels[c.number]) for c in compiles
    ]
    script = bundle("main")
    style = "".join(asset(f"{name}.css") for name in _STYLES)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return SIGNATURE + Template(asset("page.html")).substitute(
        policy=policy,
        style=f"<style>{style}</style>",
        scripts="\n".join([*blocks, f'<script type="module">{script}</script>']),
    )


def _first(run: list[Compile]) -> Compile:
    """The compile that `why` starts with; failing that, one with a warning."""
    failed = [c for c in reversed(run) if c.status != "compiled"]
    alarming = [c for c in run if c.alarms]
    return [*failed, *alarming, *(c for c in run if summary(c)["findings"]), run[-1]][0]


def _block(name: str, data: Any) -> str:
    text = json.dumps(data, separators=(",", ":"))
    packed = base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
    return f'<script type="application/gzip" id="{name}">{packed}</script>'


def _digest(text: str) -> str:
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return f"'sha256-{digest}'"
