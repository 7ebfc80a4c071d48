"""The best candidate so far, kept on disk until the search ends, for `--resume`."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from .model import Candidate, FlatProgram
from .outcome import ReduceError
from .output import PROGRESS


def digest(program: Path) -> str:
    found = hashlib.sha256()
    with program.open("rb") as file:
        while block := file.read(1 << 20):
            found.update(block)
    return found.hexdigest()


def save(folder: Path, program: str, candidate: Candidate) -> None:
    """`program` is the `digest` of the model's file."""
    state = {
        "program": program,
        "ops": [node.name for node in candidate.ops],
        "bypassed": sorted(node.name for node in candidate.bypassed),
        "real": None if candidate.real is None else sorted(candidate.real),
    }
    draft = folder / f".{PROGRESS}"
    draft.write_text(json.dumps(state), encoding="utf-8")
    draft.replace(folder / PROGRESS)


def load(folder: Path, program: str, model: FlatProgram) -> Candidate:
    file, nodes = folder / PROGRESS, {node.name: node for node in model.ops}
    try:
        state = json.loads(file.read_text(encoding="utf-8"))
        if state["program"] != program:
            raise ReduceError(
                f"{file} belongs to another model. Choose another folder."
            )
        ops, bypassed = ([nodes[n] for n in state[key]] for key in ("ops", "bypassed"))
        real = None if state["real"] is None else frozenset(state["real"])
    except (ValueError, LookupError, TypeError):
        raise ReduceError(
            f"{file} is damaged. Start again in another folder."
        ) from None
    return Candidate(tuple(ops), frozenset(bypassed), real)
