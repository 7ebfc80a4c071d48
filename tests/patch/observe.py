"""Print, as JSON, all that hooks are told about a few compiles, however the patch got there."""

import json
import logging
import tempfile

import debugtrt
import troubles
from support import PATHS, Events, by_export

seen = []
folder = tempfile.TemporaryDirectory()
for path in PATHS.values():
    hooks = [events := Events(), debugtrt.Recorder(folder.name)]
    with debugtrt.skip_passes("fuse_prims_broadcast"):
        path(*troubles.four_fallbacks(), graph_hooks=hooks, **troubles.FOUR_FALLBACKS)
    assert isinstance(events[0], debugtrt.GraphHookInfo)
    for info in events:
        flags = info.changed, info.skipped, info.is_build, info.changes_signature
        seen.append([info.index, info.phase, info.name, *flags, repr(info.layers)])
    seen.append(events[-1].report.to_dict())


def metadata(gm, info):
    if info.context is not None:
        seen.append(info.context.net[0].metadata)


by_export(*troubles.repeated_layer_name(), graph_hooks=metadata)
logging.disable()
try:
    by_export(*troubles.at_an_engine_input(), graph_hooks=hooks, debug=True)
except TypeError as error:
    notes = [note.replace(folder.name, "") for note in error.__notes__]
    seen += [notes, debugtrt.load(folder.name).why().text]
print(json.dumps({"home": debugtrt.Phase.__module__, "seen": seen}))
