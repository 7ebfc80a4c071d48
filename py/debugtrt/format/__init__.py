"""What a recording holds, as plain data. Needs no torch.

records.py     the lines of a compile's file, and the rows in them
runs.py        the lines of a run's other files: its start and end, and Dynamo's traces
migrations.py  older formats, brought up to the present one as they are read
checking.py    whether data from a file has the types that records.py states
findings.py    what went wrong or is worth knowing, and where
sharing.py     what of all that may go to a public tracker
python_values.py  a type in place of each number and string
remedy.py      what to change so that a fault goes away
nodes.py       a node as it is recorded, as a line of text, and as a key
from_core.py   the plain data that recordings share with the fork
"""
