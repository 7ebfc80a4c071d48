"""Checks on the events that a hook has kept."""

import debugtrt
from support import Events

ORDER = [phase.value for phase in debugtrt.Phase]


def assert_well_formed(events, last="compiled"):
    assert len({info.compile_id for info in events}) == 1
    assert [info.index for info in events] == list(range(len(events)))
    assert (events[0].phase, events[-1].phase) == ("input", last)
    places = [ORDER.index(info.phase) for info in events]
    assert places == sorted(places)
    assert not any(info.error for info in events[:-1])


def built(events):
    return [info for info in events.of("conversion") if info.layers is not None]


def by_compile(events):
    ids = dict.fromkeys(info.compile_id for info in events)
    return [Events(info for info in events if info.compile_id == i) for i in ids]
