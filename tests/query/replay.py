"""A program for `debugtrt run` that is quick: `replay.py ENDING FILE ...`.

It records the given files of real compiles again, as its own, and then ends as it is told.
"""

import json
import os
import signal
import sys
from datetime import datetime, timezone
from pathlib import Path

from debugtrt.launch.notes import Notes
from debugtrt.launch.plan import NOTES, PLAN, RUN, LaunchPlan
from debugtrt.query.reader import read_compile
from debugtrt.record.journal import Journal

ending, *files = sys.argv[1:]
folder = Path(LaunchPlan.parse(os.environ[PLAN]).folder)
notes = Notes(Path(os.environ[NOTES]))
for number, file in enumerate(map(Path, files)):
    header, *records = map(json.loads, file.read_text().splitlines())
    header.update(run=os.environ[RUN], started=datetime.now(timezone.utc).isoformat())
    journal = Journal(folder, os.environ[RUN])
    for record in (header, *records):
        journal.write(record)
    notes.compile_runs(number, journal.path)
    if (status := read_compile(file).status) != "unfinished":
        notes.compile_ends(number, status)
if ending == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
sys.exit(int(ending))
