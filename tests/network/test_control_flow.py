"""Loops and conditionals."""

import pytest
import torch

from debugtrt.network.errors import CannotEvaluate, UndefinedResult
from network.building import check, f32, i32, out, read, run, trt

COUNT, WHILE = trt.TripLimit.COUNT, trt.TripLimit.WHILE
LAST = trt.LoopOutput.LAST_VALUE


def running_sum(kind, reverse=False):
    def build(net, x, trips, length):
        loop = net.add_loop()
        loop.add_trip_limit(trips, COUNT)
        total = loop.add_recurrence(net.constant(f32([0, 0])))
        more = net.binary("SUM", out(total), out(loop.add_iterator(x, 1, reverse)))
        total.set_input(1, more)
        rows = loop.add_loop_output(more, getattr(trt.LoopOutput, kind), 1)
        return out(rows, (1, length)), out(loop.add_loop_output(out(total), LAST))

    return build


X = f32([[1, 2, 3], [10, 20, 30]])


@pytest.mark.parametrize(
    ("kind", "reverse", "trips", "expected", "last"),
    [
        ("CONCATENATE", False, 3, [1, 3, 6], 6),
        ("REVERSE", False, 3, [6, 3, 1], 6),
        ("CONCATENATE", True, 3, [3, 5, 6], 6),
        ("CONCATENATE", False, 2, [1, 3, 0], 3),
        ("CONCATENATE", False, 0, [0, 0, 0], 0),
    ],
)
def test_counted_loop(kind, reverse, trips, expected, last):
    rows = f32([expected]) * f32([[1], [10]])
    check(
        running_sum(kind, reverse),
        [X, i32(trips), i32(3)],
        (rows, f32([last, 10 * last])),
    )


def test_a_loop_that_outruns_its_output_is_undefined():
    with pytest.raises(UndefinedResult, match="ran 3 times, but it has room for 2"):
        run(running_sum("CONCATENATE"), X, i32(3), i32(2))


def fibonacci(net, limit):
    loop = net.add_loop()
    a, b = (loop.add_recurrence(net.constant(i32(1))) for _ in range(2))
    loop.add_trip_limit(net.binary("LESS", out(a), limit), WHILE)
    a.set_input(1, out(b))
    b.set_input(1, net.binary("SUM", out(a), out(b)))
    return out(loop.add_loop_output(out(a), LAST))


def test_while_loop_updates_its_recurrences_together():
    check(fibonacci, [i32(20)], i32(21))


def test_a_loop_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr("debugtrt.network.evaluation.MOST_ITERATIONS", 5)
    with pytest.raises(CannotEvaluate, match="still runs after 5 trips"):
        run(fibonacci, i32(1000))


def test_an_inner_loop_runs_anew_in_each_trip_of_the_outer():
    def build(net, limits, step):
        doubled = net.binary("SUM", step, step)  # made outside, and used in every trip
        loop = net.add_loop()
        three = net.constant(i32(3))
        loop.add_trip_limit(three, COUNT)
        found = fibonacci(net, out(loop.add_iterator(limits)))
        rows = loop.add_loop_output(
            net.binary("SUM", found, doubled), trt.LoopOutput.CONCATENATE
        )
        return out(rows, (1, three))

    check(build, [i32([4, 20, 6]), i32(50)], [105, 121, 108])


def quotient_or_zero(net, a, b):
    conditional = net.add_if_conditional()
    zero = net.constant(i32(0))
    conditional.set_condition(net.binary("EQUAL", b, zero))
    a, b, zero = (out(conditional.add_input(x)) for x in (a, b, zero))
    return out(conditional.add_output(zero, net.binary("DIV", a, b)))


@pytest.mark.parametrize(("divisor", "expected"), [(2, 3), (0, 0)])
def test_a_conditional_runs_only_the_branch_that_is_taken(divisor, expected):
    check(quotient_or_zero, [i32(6), i32(divisor)], i32(expected))


def test_a_conditional_inside_a_loop():
    def build(net, a, divisors):
        loop, two = net.add_loop(), net.constant(i32(2))
        loop.add_trip_limit(two, COUNT)
        row = quotient_or_zero(net, a, out(loop.add_iterator(divisors)))
        return out(loop.add_loop_output(row, trt.LoopOutput.CONCATENATE), (1, two))

    check(build, [i32(6), i32([0, 3])], [0, 2])


def test_a_result_that_depends_on_an_input_only_through_control_is_not_constant():
    def chosen(net, flag):
        conditional = net.add_if_conditional()
        conditional.set_condition(flag)
        branches = (out(conditional.add_input(net.constant(i32(n)))) for n in (1, 2))
        return out(conditional.add_output(*branches))

    for network in (read(chosen, torch.tensor(True)), read(fibonacci, i32(3))):
        assert not network.is_constant(network.outputs[0])
