"""Follow a quantized model through its compile and its calls, and put what it loses into words."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch.fx import GraphModule
from torch.nn import Parameter

from ...format.findings import UNCHECKED, Facts, Finding
from ...graphs.analysis import tensors_in
from ...graphs.calls import Call, CallWatch
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import GraphHookInfo, first_line
from ...graphs.node_facts import about_node
from ...record.titles import line_of_call
from ..verify.call_replay import CallInputs
from ..verify.calls import ONE_AT_A_TIME
from ..verify.findings import finding
from ..verify.signature import ExampleInputs
from ..verify.sizes import example_sizes
from .quantizer_causes import Diagnosis, Treatment, diagnose, treatments
from .quantizer_costs import QuantizedRun, Quantizer, ranked, with_float_outputs

_TOLD = 5  # how many quantizers a finding describes in words
_KEPT = 1000  # how many quantizers a finding keeps as data
# The first calls are all measured. After them, only calls 8, 16, 32 and so on are.
_FIRST_CALLS = 4


class QuantizationCheck:
    """One compile of a quantized model. It shares the model's weights.

    ::

        of_example()    at decomposition
        watch()         once it is compiled
        └── _of_call()  each call that is measured; they take the example's place
    """

    def __init__(
        self,
        gm: GraphModule,
        graph: FrozenGraph,
        inputs: ExampleInputs,
        info: GraphHookInfo,
    ) -> None:
        self._graph, self._info = with_float_outputs(graph), info
        self._example, self._origins = inputs.values(gm, graph), inputs.origins(gm)
        self._invented = list(inputs.invented)
        self._pooled: dict[str, Quantizer] = {}
        self._diagnoses: dict[str, Diagnosis] = {}
        self._errors: list[float] = []  # of the calls that were measured
        self._calls, self._is_over = 0, False

    def of_example(self) -> Iterator[Finding]:
        run = QuantizedRun(self._graph, self._example)
        run.measure()
        diagnoses = diagnose(run)
        seen = "only the example inputs"
        if self._invented:
            seen = f"only invented values of {', '.join(self._invented)}"
        only_example: Facts = {"seen": "example"}
        table = self._table(run.quantizers, diagnoses, run.error, seen)
        yield table.with_facts(only_example)
        if tried := treatments(run, diagnoses):
            found = self._fault(run, diagnoses, tried, seen).with_facts(only_example)
            # Ranges are calibrated for real inputs, so they may well not fit invented ones.
            of_weights = all(
                q.endswith("weight_quantizer") for q in tried[0].quantizers
            )
            if self._invented and not of_weights:
                message = (
                    f"{found} Give real example inputs, or call the compiled model."
                )
                found = replace(found, message=message, level=UNCHECKED)
            yield found

    def watch(
        self,
        gm: GraphModule,
        origins: Sequence[str | None],
        keep: Callable[[Sequence[Finding]], None],
    ) -> None:
        """Measure the calls of `gm`, the compiled module. `origins` name its inputs."""
        watch, module_graph = CallWatch.on(gm), FrozenGraph(gm.graph, {})

        def before(call: Call) -> None:
            if self._is_over:
                return
            try:
                flat = call.flat_inputs()
            except (TypeError, ValueError, LookupError):  # the call itself will raise
                return
            pairs = zip(origins, flat, strict=False)
            named = {origin: value for origin, value in pairs if origin is not None}
            with ONE_AT_A_TIME:
                findings = list(self._of_call(call, named, module_graph, flat))
            for found in findings:
                watch.report(found)
            keep(findings)

        watch.before.append(before)

    def _of_call(
        self,
        call: Call,
        named: Mapping[str, Any],
        module: FrozenGraph,
        flat: Sequence[Any],
    ) -> Iterator[Finding]:
        number = self._calls + 1
        is_due = number <= _FIRST_CALLS or not number & (number - 1)
        if is_due and _is_a_warm_up(flat):
            return
        self._calls = number
        if not is_due:
            return
        title = call.title(line_of_call())
        try:
            inputs = CallInputs(named, example_sizes(module, flat), {})
            run = QuantizedRun(
                self._graph, inputs.values(self._graph, self._origins, self._example)
            )
            run.measure()
            diagnoses = diagnose(run)
            tried = treatments(run, diagnoses)
        except Exception as error:  # such as memory running out; the program can go on
            self._is_over = True
            message = f"{title} and later ones were not measured: {first_line(error)}"
            yield finding("not_checked", self._info, message)
            return
        self._errors.append(run.error)
        self._diagnoses |= diagnoses
        for name, quantizer in run.quantizers.items():
            self._pooled.setdefault(name, Quantizer(name, quantizer.node)).add(
                quantizer
            )
        count, of_calls = len(self._errors), Facts(seen="calls")
        typical = math.hypot(*self._errors) / count**0.5
        seen = f"{count} of the program's calls"
        yield self._table(self._pooled, self._diagnoses, typical, seen).with_facts(
            of_calls
        )
        if tried:
            self._is_over = True
            found = self._fault(run, diagnoses, tried, f"c{title[1:]}")
            yield found.with_facts({**of_calls, "call": call.number})

    def _table(
        self,
        quantizers: Mapping[str, Quantizer],
        diagnoses: Mapping[str, Diagnosis],
        error: float,
        seen: str,
    ) -> Finding:
        rows = _rows(quantizers, diagnoses)
        message = (
            f"With its {len(rows)} quantizer(s), the model's worst output is {_off_by(error)}. "
            f"That is measured on the CPU against the float model. The check saw {seen}."
        )
        facts: Facts = {
            "relative_error": _finite(error),
            "quantizers": rows[:_KEPT],
            "costliest": list(map(_in_words, rows[:_TOLD])),
        }
        return finding("quantization", self._info, message, facts)

    def _fault(
        self,
        run: QuantizedRun,
        diagnoses: Mapping[str, Diagnosis],
        tried: Sequence[Treatment],
        seen: str,
    ) -> Finding:
        first, *others = tried[0].quantizers
        guilty, diagnosis = run.quantizers[first], diagnoses.get(first)
        if diagnosis is not None:
            what = f"The {guilty.format} quantizer {first} ruins the result: {diagnosis.words}."
            what += f" {len(others)} more add to that." if others else ""
        else:
            what = (
                f"Quantization ruins the result, and no one range is at fault. The {guilty.format} "
                f"quantizer {first} costs most."
            )
        message = f"{what} An output is then {_off_by(run.error)}. It saw {seen}."
        rows = _rows(run.quantizers, diagnoses)
        facts: Facts = {
            "cause": "quantization",
            "preview": False,
            "dtype": guilty.format,
            "difference": f"the {guilty.format} quantizer {first} costs most"
            + (f" (its range: {diagnosis.cause})" if diagnosis else ""),
            "range": [-guilty.peak, guilty.peak]
            if math.isfinite(guilty.peak)
            else None,
            "relative_error": _finite(run.error),
            "way_round": tried[0].code or "",
            "costliest": list(map(_in_words, rows[:_TOLD])),
            "tried": [
                f"{each.text}{f', by {each.code}' if each.code else ''}: {_off_by(each.left)}"
                for each in tried
            ],
            "remedies": [
                {
                    "text": each.text,
                    "code": each.code,
                    "works": each.left <= 1.2 * max(tried[0].left, 0.1),
                    "relative_error": _finite(each.left),
                    "options": None,
                    "modules": list(each.quantizers),
                }
                for each in tried
            ],
        }
        return finding(
            "precision", self._info, message, facts, at=about_node(guilty.node)
        )


def _is_a_warm_up(inputs: Sequence[Any]) -> bool:
    """Whether each input holds one repeated value, and so says nothing about real inputs.

    Weights, which torch.compile passes as inputs too, are ignored.
    """
    given = (
        tensor
        for tensor in tensors_in(inputs)
        if not (
            isinstance(tensor, Parameter)
            or hasattr(tensor, "_dynamo_static_input_type")
        )
    )
    return not any(t.numel() and bool((t != t.flatten()[0]).any()) for t in given)


def _rows(
    quantizers: Mapping[str, Quantizer], diagnoses: Mapping[str, Diagnosis]
) -> list[dict[str, Any]]:
    total = sum(quantizer.cost or 0 for quantizer in quantizers.values())
    rows = []
    for q in ranked(quantizers.values()):
        at, diagnosis = about_node(q.node), diagnoses.get(q.name)
        numbers = {
            "cost": q.cost / total if q.cost is not None and total else q.cost,
            "snr_db": q.decibels,
            "clipped": q.clipped / (q.sampled or 1),
            "zeroed": q.flushed / (q.sampled or 1),
            "calibrated": q.amax,
            "seen": q.peak,
        }
        rows.append(
            {
                "module": at.module,
                "node": at.node,
                "source": at.user_source or at.source,
                "format": q.format,
                "cause": diagnosis and diagnosis.cause,
                **{key: _finite(number) for key, number in numbers.items()},
            }
        )
    return rows


def _in_words(row: Mapping[str, Any]) -> str:
    def said(key: str, form: str, unknown: str = "?") -> str:
        return unknown if row[key] is None else format(row[key], form)

    return (
        f"{row['module'] or row['node']} ({row['source'] or 'source unknown'}), {row['format']}: "
        f"{said('cost', '.0%', 'an unknown share')} of the error, {said('snr_db', '.0f')} dB, "
        f"{said('clipped', '.1%')} clipped, {said('zeroed', '.1%')} to zero, range "
        f"{said('calibrated', '.3g')} for values up to {said('seen', '.3g')}"
        + (f" ({row['cause']})" if row["cause"] else "")
    )


def _off_by(error: float) -> str:
    return (
        f"off by {error:.1%} of its spread"
        if math.isfinite(error)
        else "NaN or infinite"
    )


def _finite(number: float | None) -> float | None:
    """Round to three digits. A number that is not finite becomes None, since JSON lacks it."""
    return (
        float(f"{number:.3g}") if number is not None and math.isfinite(number) else None
    )
