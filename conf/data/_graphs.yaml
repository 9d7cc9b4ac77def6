# What the generated graphs share. docs/guides/graph_reasoning.md explains it.

pool: null  # node names that a puzzle draws from; null is as many as there are nodes
train_items: 500000  # training puzzles in an epoch under task.strategy=shortest; other strategies get as many tokens
eval_items: 256  # puzzles for validation, and again for the test
