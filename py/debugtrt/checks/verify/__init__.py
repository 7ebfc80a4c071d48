"""Find the stage, converter or engine that changed what the model computes.

hook.py            `Verify`: one `CompileCheck` for each compile
compile_check.py   sends each event to the two checks below, and sums up

graph_check.py     follows the graph through the stages
    succession.py  runs each stage's graph, and keeps the reference
    signature.py   the example inputs and the model's own outputs, as stages rearrange them
    invention.py   values for the inputs that have no example
    fingerprint.py notices a weight that was altered
    judgement.py   compares two runs; divergence.py then finds the node
    aliases.py     outputs that came to share memory
    state.py       the compiled module's writes, over two calls

submodule_check.py takes each engine's graph, network and engine
    sizes.py       the input sizes to try; engine_inputs.py, what then reaches an engine
    network_check.py   converters.py for each node's layers, whole.py for all of them
    engines.py     the graph and the network against the engine; runner.py runs engines

calls.py           compares each later call of the compiled module
    call_replay.py runs the compile's graphs on that call's inputs
    call_tally.py  keeps the totals over all calls

graph_run.py       the run of one stage's graph
findings.py        what Verify says
wishes.py          options and ranges that the release ignores

comparison.py, rounding.py and ties.py say when two values agree.
"""
