"""The cases of tools/bench.py. Each yields rows, and checks its results before it times anything."""
