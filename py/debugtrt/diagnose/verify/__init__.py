"""Find the stage of a compile that changed what the model computes.

hook.py        `Verify`: one `Follower` for each compile
follower.py    which events call for a run, and what becomes of the verdict
signature.py   the example inputs and the model's own outputs, as stages rearrange them
execution.py   run a graph, leaving no mark
judgement.py   compare two runs; comparison.py for values, divergence.py for nodes
engines.py     an engine against its submodule
"""
