"""A program for `debugtrt run` that is quick: `replay.py ENDING FILE ...`.

It records the given files of real compiles again, as its own, and then ends as it is told.
"""

import json
import os
import signal
import sys
from datetime import datetime, timezone
from pathlib import Path

from debugtrt.launch.child import PLAN
from debugtrt.launch.plan import RUN, LaunchPlan
from debugtrt.record.journal import Journal

ending, *files = sys.argv[1:]
folder = Path(LaunchPlan.parse(os.environ[PLAN]).folder)
for file in map(Path, files):
    header, *records = map(json.loads, file.read_text().splitlines())
    header.update(run=os.environ[RUN], started=datetime.now(timezone.utc).isoformat())
    journal = Journal(folder, os.environ[RUN])
    for record in (header, *records):
        journal.write(record)
if ending == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
sys.exit(int(ending))
