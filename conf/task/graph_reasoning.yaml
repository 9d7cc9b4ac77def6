# @package _global_
defaults:
  - override /model: decoder
  - override /data: bridge

task:
  _target_: lcx.tasks.graph_reasoning.task.GraphReasoning
  _about_:
    summary: Graph connectivity, by one long chain of thought or by many short ones
    needs:
      language_model: it has the model write a chain of thought
      graphs: it asks which of two targets a start is connected to
    protocol: [task.chains, task.temperature, data.eval_items]

  strategy: dfs  # the chain of thought to train on: dfs (a depth-first search), path, shortest or walk
  walk_steps: null  # the most steps of a chain under strategy=walk; null is twice the nodes in one copy of the graph
  budget: null  # the most nodes in a chain, beyond which it counts as a guess; null is the strategy's longest chain
  commas: false  # whether each edge of a puzzle ends with a comma, which helps a small model to learn
  easy_share: 0.0  # the fraction of training puzzles that are replaced with easy ones, whose paths have two edges
  chains: 16  # chains of thought that are sampled for each puzzle
  temperature: 1.0  # the temperature at which chains of thought are sampled
  shots: 2  # solved puzzles in a pretrained model's prompt
  pack: 16384  # the most tokens in the KV cache while chains are generated together; lower it to save memory
