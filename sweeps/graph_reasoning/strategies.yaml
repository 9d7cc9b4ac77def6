# lcx sweep graph_reasoning/strategies
summary: A contest between the four kinds of chain of thought, with equal numbers of tokens
experiment: graph_reasoning/quick
objective: {val/evidence: maximize}
trials: 4
pruner: none  # a model sits on a plateau and then learns abruptly, so an early score says little
contest: {key: task.strategy, seeds: 3}
space:
  optimizer.lr: {low: 2.0e-3, high: 1.0e-2, log: true}
  task.strategy: [dfs, path, shortest, walk]
