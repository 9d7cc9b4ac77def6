# What the generated graphs share. docs/guides/graph_reasoning.md explains it.

pool: null  # of names for nodes; by default as many as there are nodes
train_items: 500000  # of shortest paths; another strategy gets as many tokens
eval_items: 256
