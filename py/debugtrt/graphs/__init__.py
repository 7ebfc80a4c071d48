"""FX graphs, as tools use them.

frozen.py        a copy of a graph that later stages can't change
execution.py     run one node by node, with a callback for each value
operations.py    call one node's op in PyTorch
stored.py        lend a run the user's weights and inputs without risking them
analysis.py      which nodes and results matter, and which tensors may be written to
counterparts.py  which nodes of two stages should have the same value
"""
