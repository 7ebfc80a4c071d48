"""A graph hook that turns a failed compile into a finding."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterable
from dataclasses import replace

from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from ...checks.verify.findings import VerificationError
from ...format.findings import Finding
from ...format.sharing import public_finding, public_sentence
from ...format.tensor_text import without_values
from ...graphs.hook_api import (
    GraphHookInfo,
    Phase,
    blame,
    first_line,
    identities,
    nodes_by_name,
    origin,
)
from ...record.causes.frames import frames_of, is_ours
from ...record.causes.public import public_text
from ...record.causes.wording import binding_error, short_reason, without_dump
from .outcome import failure, frame_text, without_names


class Watcher:
    uses_code = False

    def __init__(self, program: ExportedProgram) -> None:
        self._graph_id = id(program.graph)
        self._places = {
            node.name: (str(origin.source_of(node)), origin.module_path(node))
            for node in program.graph.nodes
        }
        self.failure: Finding | None = None

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if isinstance(info.error, VerificationError):
            self.failure = self._wrong_result(info.error)
        elif info.error is not None:
            self.failure = self._exception(gm, info, info.error)

    def _wrong_result(self, error: VerificationError) -> Finding:
        found = Finding.from_dict(error.finding)
        # Nodes that a pass made have no ancestry, so match them by source line and module.
        place = (found.place.source, found.place.module)
        facts = {
            "same_if": [found.place.op or ""],
            "suspects": [name for name, at in self._places.items() if at == place],
            "public": public_finding(found).message,
        }
        return replace(found, facts={**found.facts, **facts})

    def _exception(
        self, gm: GraphModule, info: GraphHookInfo, error: BaseException
    ) -> Finding:
        found, nodes = blame(gm, info), nodes_by_name(gm)
        layers = [layer.name for made in (info.layers or {}).values() for layer in made]
        names = [*self._places, *(node.name for node in nodes.values())]
        # TensorRT logs a repeated name as an error, but that stops no compile, so it is ignored.
        # The builder's dump of its operands is dropped, since where it is cut off depends on
        # names.
        logged = [without_dump(t) for t in found.tensorrt if "::setName" not in t]
        cause = [
            without_names(text, layers, names)
            for text in logged[:1] or [first_line(error)]
        ]
        if not logged:
            cause.append(_raised_in(error))
        guilty = nodes.get(found.node or "")
        if (
            guilty is not None
            and guilty.op == "call_function"
            and (found.layer or found.tripped)
        ):
            cause.append(origin.op_name(guilty.target))
        suspects = [
            nodes[name] for name in (found.node, found.tripped) if name in nodes
        ]
        if not suspects and info.phase is Phase.CONVERSION:
            suspects = list(nodes.values())
        message = without_values(
            binding_error(error) or short_reason(found.reason, guilty)
        )
        is_tensorrts = message.startswith("TensorRT says: ")
        return failure(
            type(error).__name__,
            message,
            str(info.phase),
            info.name,
            same_if=cause,
            suspects=self._in_program(suspects),
            traceback=_traceback(error),
            public=None
            if is_tensorrts
            else public_sentence(message, public_text(error, names)),
        )

    def _in_program(self, nodes: Iterable[Node]) -> tuple[str, ...]:
        """The nodes' names in the original program. A wrong name only costs one trial."""
        names = []
        for node in nodes:
            ancestry = identities(node)
            exact = [name for graph, name in ancestry if graph == self._graph_id]
            names += exact or [ancestry[-1][1]]
        return tuple(names)


def unstaged(phase: str, error: BaseException) -> Finding:
    """A failure before the compiler's first stage."""
    message = without_values(first_line(error))
    cause = (without_names(message, (), ()), _raised_in(error))
    return failure(
        type(error).__name__,
        message,
        phase,
        same_if=cause,
        traceback=_traceback(error),
        public=public_text(error),
    )


def _traceback(error: BaseException) -> tuple[str, ...]:
    codes = ((frame.f_code, line) for frame, line in frames_of(error))
    return tuple(
        frame_text(code.co_filename, line, code.co_name)
        for code, line in codes
        if not is_ours(code.co_filename)
    )


def _raised_in(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    # Generated code has no stable file name.
    written = (f for f in frames if not f.filename.startswith("<"))
    return " ".join(f"{os.path.basename(f.filename)}:{f.name}" for f in written)
