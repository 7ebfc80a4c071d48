"""Shrink a program that fails to a few ops that fail the same way.

Every candidate is written out as a script and that script is compiled, so the `repro.py`
that the user gets is one that was seen to fail.

reduction.py   the whole job
model.py       the program as a list of ops, each with an example value
search.py      which candidates to try
script.py      a candidate as Python source; literals.py spells its values
attempt.py     compile a candidate in another process; watcher.py sees how it fails
outcome.py     when two failures are the same
output.py      the files for the user; resume.py, the one for going on later
"""
