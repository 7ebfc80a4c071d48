"""The cause of a failed stage. It starts from the fork's own `blame`, and looks further."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch.fx import GraphModule, Node

from ...format.findings import FAILURE, Finding, Place, Raised
from ...format.from_core import branch_key
from ...format.lists import at_most
from ...format.remedy import Remedy
from ...graphs.code_places import place_of_function
from ...graphs.hook_api import (
    GraphHookError,
    GraphHookInfo,
    Phase,
    blame,
    lowering_passes,
    nodes_by_name,
    value_of,
)
from ...graphs.quantizers import is_quantizer
from ...graphs.remedies import excluding, setting
from ..plain_data import outside_text, plain_finding
from . import values
from .frames import (
    asked_for_a_shape,
    in_a_validator,
    interpreter_in,
    node_in_hand,
    place_of,
    raised_at,
)
from .options import bad_option
from .public import public_text
from .sizes import bad_range
from .wording import binding_error, short_reason

_LOGGER = logging.getLogger("debugtrt")


def find_cause(
    gm: GraphModule,
    info: GraphHookInfo,
    ids: Mapping[str, int],
    passes: Mapping[int, str],
    makers: Mapping[str, int],
) -> Finding:
    """The stage's failure. Its place names the guilty node, if the evidence does.

    `ids` number the nodes by name, and `passes` name the lowering pass that made a node.
    `makers` are the ids of the ops that make each size that depends on data.
    """
    assert info.error is not None
    search = _Search(gm, info, info.error)
    try:
        search.look_further({k: passes[n] for k, n in ids.items() if n in passes})
    except Exception:  # a graph that failed may be broken in any way
        _LOGGER.warning("Looking for the failure's cause went wrong.", exc_info=True)
    return search.result(ids, makers)


class _Search:
    """The search for a cause. It starts from the fork's `blame`, and each step adds to that."""

    def __init__(
        self, gm: GraphModule, info: GraphHookInfo, error: BaseException
    ) -> None:
        self._info, self._error, self._nodes = info, error, nodes_by_name(gm)
        self._gm, first = gm, blame(gm, info)
        self._reason, self._layer, self._logged = (
            first.reason,
            first.layer,
            first.tensorrt,
        )
        self._guilty, self._tripped = first.node, first.tripped
        self._remedy: Remedy | None = None  # suggested, but not tested
        self._details: list[tuple[str, str]] = []
        self._of_a_check: Finding | None = None
        # A size or a dtype to trace back to the node that made it, which may be in another graph.
        self._size = ""
        self._dtype: torch.dtype | None = None

    def result(self, ids: Mapping[str, int], makers: Mapping[str, int]) -> Finding:
        raised = Raised(
            type(self._error).__name__,
            outside_text(self._error),
            makers.get(self._size, ids.get(self._guilty or "")),
            ids.get(self._tripped or ""),
            self._layer,
            list(map(outside_text, self._logged)),
            public=public_text(self._error, ids),
            dtype=str(self._dtype).removeprefix("torch.") if self._dtype else None,
        )
        if self._of_a_check is not None:
            return replace(self._of_a_check, raised=raised)
        return Finding(
            FAILURE,
            outside_text(self._reason),
            place=Place(node=self._guilty),
            remedy=self._remedy,
            raised=raised,
            details=[[label, outside_text(text)] for label, text in self._details],
        )

    def look_further(self, made_by: Mapping[str, str]) -> None:
        info, error = self._info, self._error
        if isinstance(error, GraphHookError):
            self._from_a_hook()
            return
        refused = (
            info.phase is Phase.PARTITION and info.report and not info.report.segments
        )
        if refused and info.settings.require_full_compilation:
            self._not_all_supported()
            return
        if self._guilty is None and not info.is_build:
            self._from_frames()
        node = self._nodes.get(self._guilty or "")
        self._reason = binding_error(error) or short_reason(
            self._reason, node, self._layer
        )
        self._note_who_raised()
        if self._from_a_range(node):
            return
        if node is None:
            self._from_an_option()
            self._from_small_builds()
            return
        if info.phase is Phase.CONVERSION:
            self._from_a_dtype(node)
        if node.op == "placeholder" and not info.is_build:
            kind = type(value_of(node)).__name__.removeprefix("Fake")
            self._details.insert(0, ("input", f"{node.name}, of type {kind}"))
            return
        if (
            info.phase is Phase.CONVERSION
            and (self._tripped or self._layer)
            and not self._dtype
        ):
            self._exclude(node)
        elif info.phase is Phase.PARTITION and in_a_validator(error):
            # An excluded op is never shown to its validator.
            self._reason = f"its converter's validator raised {self._reason}"
            self._remedy = excluding([node], info.settings)
        self._follow_values(node, made_by)

    def _from_a_hook(self) -> None:
        if said := getattr(self._error, "finding", None):
            found = self._of_a_check = Finding.from_dict(plain_finding(said))
            path = (found.place.graph_path or "").removeprefix(self._info.graph_path)
            self._guilty = found.place.node and branch_key(
                path.lstrip("."), found.place.node
            )

    def _not_all_supported(self) -> None:
        """Explain a refusal by the partitioner. Its report lists only the unsupported ops."""
        assert self._info.report is not None
        ops = [f for f in self._info.report.fallbacks if f.op != "_operator.getitem"]
        if not ops:
            return
        rows = []
        for op in ops:
            why = f"{op.reason} ({op.detail})" if op.detail else op.reason
            name = op.op.removeprefix("torch.ops.")
            rows.append(f"{op.node}   {name}   {op.source or 'unknown'}   {why}")
        shown = at_most(rows, 20, "; see `debugtrt partitions`")
        self._reason = (
            f"require_full_compilation is set, and {len(ops)} op(s) can't run in TensorRT. "
            f"For this one the reason is {ops[0].reason}."
        )
        self._guilty, self._tripped = ops[0].node, None
        self._remedy = setting(require_full_compilation=False)
        self._details = [("in the way", text) for text in shown]

    def _from_frames(self) -> None:
        found = node_in_hand(self._error, self._nodes)
        # Decomposition traces a new graph, which uses the same names for other nodes.
        if found is None and self._info.phase is not Phase.DECOMPOSITION:
            # Only a quoted name counts: a bare `add` or `sum` may be plain English.
            first = str(self._error).partition("\n")[0]
            quoted = re.findall(r"%(\w+)|[Nn]ode '?(\w+)|Argument '(\w+)'", first)
            names = [name for name in map("".join, quoted) if name in self._nodes]
            names = [name for name in names if self._nodes[name].op != "output"]
            found = (names[0], "the error's message names it") if names else None
        if found is not None:
            self._guilty = self._tripped = found[0]
            self._details.append(("evidence", found[1]))

    @property
    def _said(self) -> str:
        """The exception's words and TensorRT's, without the listing of a node."""
        said = str(self._error).partition("\n\nWhile executing")[0]
        return " ".join([said, *self._logged])

    def _from_a_range(self, node: Node | None) -> bool:
        info = self._info
        found = info.is_build and bad_range(
            self._gm.graph, info.inputs, node, self._said
        )
        if found:
            self._size, self._tripped, self._layer = found.symbol, self._guilty, None
            self._reason = f"{found.what} Then {self._reason}"
            self._remedy = excluding(found.carriers, info.settings)
            self._details = [("next", found.next_step)]
        return bool(found)

    def _from_a_dtype(self, node: Node) -> None:
        if dtype := values.refused_dtype(node, values.complaint_in(self._said)):
            # Excluding one op alone would hand the same dtype to the next.
            having = (n for n in self._nodes.values() if values.has_dtype(n, dtype))
            self._dtype, self._remedy = dtype, excluding(having, self._info.settings)

    def _from_an_option(self) -> None:
        if found := bad_option(self._said, self._info.settings, self._gm):
            self._reason = f"the option {found.why}. Then {self._reason}"
            self._remedy = found.remedy
            self._details.insert(0, ("option", found.name))

    def _from_small_builds(self) -> None:
        if not (self._info.is_build and any(map(is_quantizer, self._nodes.values()))):
            return
        from .quantized_builds import unbuildable_layers  # imports Torch-TensorRT

        if found := unbuildable_layers(self._nodes.values(), self._info.settings):
            self._guilty = self._tripped = self._key_of(found.nodes[0])
            self._reason, self._details = found.reason, found.details

    def _key_of(self, node: Node) -> str:
        return next(key for key, other in self._nodes.items() if other is node)

    def _note_who_raised(self) -> None:
        """Note the pass's or converter's line that raised, unless TensorRT logged the error."""
        info, frame = self._info, raised_at(self._error)
        if not (frame is None or self._logged or info.phase is Phase.DECOMPOSITION):
            inside = f", of the pass {info.name}" if info.is_pass else ""
            self._details.append(("raised at", place_of(frame) + inside))

    def _exclude(self, node: Node) -> None:
        nodes = [node]
        if (rank := values.rank_of(node)) > values.MAX_RANK:
            # Excluding this op alone would hand the same tensor to the next one.
            nodes = [
                n for n in self._nodes.values() if values.rank_of(n) > values.MAX_RANK
            ]
            self._reason = (
                f"it needs {rank} dimensions, and TensorRT allows {values.MAX_RANK}."
            )
        self._remedy = excluding(nodes, self._info.settings)

    def _follow_values(self, node: Node, made_by: Mapping[str, str]) -> None:
        """Blame an earlier node, if `node` only failed on a bad value that the other one made."""
        text = values.complaint_in(self._said)
        nodes = self._nodes
        passes = {nodes[key]: name for key, name in made_by.items() if key in nodes}
        bad = (
            self._from_a_converter(node, text)
            or values.from_a_pass(node, passes, text)
            or values.from_data(node, nodes, text)
            or values.at_the_output(node, text)
        )
        if bad is not None:
            self._blame(bad)
        elif (
            "truncate_double" in text
            and node.op == "call_function"
            and value_of(node) is not None
            and not values.has_dtype(node, torch.float64)
        ):
            note = "this op has no float64 input or result, so its converter made that value"
            self._details.append(("note", note))

    def _from_a_converter(self, node: Node, text: str) -> values.BadValue | None:
        interpreter = interpreter_in(self._error)
        if interpreter is None:
            return None
        converted = {
            each.node: each for each in interpreter.ctx.converted_nodes.values()
        }
        asked = asked_for_a_shape(self._error)
        bad = asked and values.without_a_shape(
            node, converted, interpreter.ctx.net, asked
        )
        truncate = self._info.settings.truncate_double
        return bad or values.from_a_converter(node, converted, text, truncate)

    def _blame(self, bad: values.BadValue) -> None:
        if bad.converter is not None:
            self._remedy = excluding([bad.node], self._info.settings)
            self._details = [("converter", bad.converter)]
        elif bad.by_pass is not None:
            place = place_of_function(lowering_passes().get(bad.by_pass))
            self._remedy = Remedy(skip_passes=[bad.by_pass])
            self._details = [
                ("pass", f"{bad.by_pass}, at {place or 'an unknown line'}")
            ]
        if bad.next_step is not None:
            self._details.append(("next", bad.next_step))
        self._reason = f"{bad.what} Then {self._reason}"
        self._tripped, self._layer = self._guilty, None
        self._guilty = self._key_of(bad.node)
