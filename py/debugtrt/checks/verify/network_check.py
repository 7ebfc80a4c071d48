"""Check one network against its graph on one set of inputs, and put the result in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ...format.findings import Facts, Finding
from ...format.lists import at_most
from ...graphs.code_places import is_users_own, place_of_function
from ...graphs.execution import Execution, execute
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import GraphHookInfo
from ...graphs.node_facts import about_node
from ...graphs.remedies import excluding
from ...network.definition import Network
from ...network.errors import CannotEvaluate, UndefinedResult
from .comparison import Difference, Tolerance
from .converters import ConverterCheck, WrongNode
from .findings import about_error, finding
from .whole import WrongOutput, as_scalar_if, check_whole, network_outputs

_LISTED = 5


@dataclass
class NetworkCheck:
    """Call `run` for each set of inputs, and then `gaps`. Each node is reported once."""

    info: GraphHookInfo
    graph: FrozenGraph
    network: Network
    tolerance: Tolerance
    right: set[str] = field(default_factory=set)  # the nodes that passed, by key
    wrong: set[str] = field(default_factory=set)  # "" for the whole network
    is_right: bool | None = (
        None  # on the latest inputs; None if not all of it was checked
    )
    finished: bool = False  # whether PyTorch ran the whole graph on those inputs
    _entered: set[str] = field(default_factory=set)
    _risky: set[str] = field(default_factory=set)
    _unchecked: dict[str, str] = field(
        default_factory=dict
    )  # by node key: node and reason

    @property
    def name(self) -> str:
        return f"The network of {self.info.graph_path or 'the model'}"

    def run(
        self, inputs: Sequence[Any], at: str, facts: Facts, cpu: bool
    ) -> Iterator[Finding]:
        """`at` and `facts` say which inputs these are, for the findings."""
        truncate = self.info.settings.truncate_double
        check = ConverterCheck(self.network, self.tolerance, truncate)
        expected = execute(self.graph, inputs, on_value=check, cpu=cpu)
        verdicts, self.finished = check.verdicts, expected.error is None
        self._entered |= expected.entered
        self.is_right = False if verdicts.wrong else None
        self.right |= verdicts.right
        for key, (node, why) in verdicts.unchecked.items():
            self._unchecked.setdefault(key, f"{about_node(node)}: {why}")
        for wrong in verdicts.wrong:
            if wrong.key not in self.wrong:
                self.wrong.add(wrong.key)
                yield self._about(
                    wrong, "network_mismatch", f"is converted wrongly{at}", facts
                )
        for risky in verdicts.risky:
            if risky.key not in self._risky:
                self._risky.add(risky.key)
                what = f"overflows between its layers{at}, unless TensorRT fuses them"
                yield self._about(risky, "warning", what, facts)
        for floats in verdicts.as_floats:
            if floats.key not in self._risky:
                self._risky.add(floats.key)
                yield self._about(
                    floats, "warning", "holds its integers in float32", {}
                )
        if expected.error is not None:
            yield self.gap(f"{at} past a node that PyTorch can't run: {expected.error}")
        elif not (verdicts.wrong or verdicts.risky or verdicts.unchecked):
            yield from self._as_a_whole(inputs, expected, at, facts)

    def run_narrowed(
        self, inputs: Sequence[Any], at: str, facts: Facts
    ) -> Iterator[Finding]:
        """Check whether a node's conversion breaks at a size that export silently ruled out."""
        check = ConverterCheck(
            self.network, self.tolerance, self.info.settings.truncate_double
        )
        execute(self.graph, inputs, on_value=check, cpu=True)
        for wrong in check.verdicts.wrong[:1]:
            if wrong.key not in self.wrong and wrong.difference.absolute is None:
                self.wrong.add(wrong.key)
                found = self._about(
                    wrong, "network_mismatch", f"is converted wrongly{at}", facts
                )
                message = (
                    f"{found} Export has silently ruled that size out, and the engine is "
                    "built for larger ones only. If you never need so small a size, declare "
                    "that with a named Dim and its min."
                )
                yield replace(found, message=message)

    def _as_a_whole(
        self, inputs: Sequence[Any], expected: Execution, at: str, facts: Facts
    ) -> Iterator[Finding]:
        truncate = self.info.settings.truncate_double
        tolerance = self.tolerance.for_graph(expected.dtypes, truncate)
        # Lowering under the caller's autocast may give an output the autocast dtype.
        casts = [
            torch.get_autocast_dtype(device)
            for device in ("cpu", "cuda")
            if torch.is_autocast_enabled(device)
        ]
        if casts:
            tolerance = replace(
                self.tolerance.for_graph([*expected.dtypes, *casts], truncate),
                recast=True,
            )
        try:
            outputs = network_outputs(self.network, inputs)
            wrong = check_whole(
                self.graph, self.network, inputs, expected, outputs, tolerance
            )
        except CannotEvaluate as error:
            yield self.gap(f" as a whole{at}: {error}")
            return
        except UndefinedResult as error:
            outputs, wrong = (), WrongOutput(0, Difference(f"it is undefined. {error}"))
        self.is_right = True if wrong is None else None if wrong.tie else False
        if wrong is not None and "" not in self.wrong:
            yield self._about_whole(wrong, at, facts)
        for index, (want, got) in enumerate(
            zip(expected.outputs, outputs, strict=False)
        ):
            if as_scalar_if(want, got) is not got and not at:
                message = (
                    f"{self.name} gives output {index} the shape (1,) in place of ()."
                )
                yield finding("warning", self.info, message)
            if casts and getattr(want, "dtype", got.dtype) != got.dtype and not at:
                message = (
                    f"{self.name} gives output {index} as {got.dtype} under autocast, "
                    f"where PyTorch gives {want.dtype}."
                )
                yield finding("warning", self.info, message)

    def gaps(self) -> Iterator[Finding]:
        """The nodes and branches that could not be checked."""
        branches = {key.rpartition("/")[0] for key in self.network.nodes}
        unreached = sorted(branches - self._entered)
        reasons = [v for k, v in self._unchecked.items() if k not in self.wrong]
        reasons += [f"the branch {path}: no input reaches it" for path in unreached]
        if reasons:
            yield self.gap(f" at {'; '.join(at_most(reasons, _LISTED))}")

    def gap(self, where: str) -> Finding:
        """The finding that the network was not checked `where`."""
        message = f"{self.name} was not checked{where.rstrip('.')}."
        return finding("not_checked", self.info, message)

    def _about(self, wrong: WrongNode, kind: str, what: str, more: Facts) -> Finding:
        found, branch = wrong.difference, wrong.key.rpartition("/")[0]
        path = ".".join(filter(None, (self.info.graph_path, branch)))
        at = replace(about_node(wrong.node), graph_path=path)
        converter = wrong.converted.converter
        conversion: Facts = {
            "right": found.right,
            "wrong": found.wrong,
            "layers": [layer.name for layer in wrong.converted.layers],
            "converter": place_of_function(converter),
            "fault_of": "your converter"
            if is_users_own(converter)
            else "Torch-TensorRT",
            "not_random": wrong.not_random,
        }
        facts = about_error(found), conversion, more
        remedy = excluding([wrong.node], self.info.settings)
        message = f"{at} {what}: {found.text}."
        return finding(kind, self.info, message, *facts, at=at, remedy=remedy)

    def _about_whole(self, output: WrongOutput, at: str, more: Facts) -> Finding:
        if output.tie is not None:
            node = about_node(output.tie)
            gap = self.gap(f" as a whole{at}: rounding or a tie tips {node}")
            return gap.with_facts({"is_tie": True})
        self.wrong.add("")
        found = output.difference
        message = (
            f"{self.name} differs from its graph in output {output.index}{at}, though each "
            f"node passes by itself: {found.text.rstrip('.')}."
        )
        return finding(
            "network_mismatch",
            self.info,
            message,
            about_error(found),
            {"right": found.right, "wrong": found.wrong, "fault_of": None},
            more,
            at=about_node(output.node),
        )
