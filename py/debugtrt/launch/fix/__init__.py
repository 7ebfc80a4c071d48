"""Search for compile options that work, and prove them.

In the command's process, which imports no torch:

job.py         `fix`: one search for each compile that the program starts
trial.py       what the recording of a trial says, as the plain data of evidence.py
search.py      what to screen and build next; candidates.py makes options of evidence
answer.py      the result, as text and as JSON

In the program's process, where its own converters, ops and Dynamo's graphs are:

intercept.py   holds each compile call, and repeats it on request
"""
