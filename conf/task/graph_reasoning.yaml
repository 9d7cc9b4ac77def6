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

  strategy: dfs  # or shortest, path, walk
  walk_steps: null  # by default twice the nodes of one copy
  budget: null  # of nodes in a chain; by default the strategy's longest
  commas: false  # between edges, which a small model learns from far sooner
  easy_share: 0.0  # of the training puzzles are two paths of two edges, for the same reason
  chains: 16  # that are sampled for each puzzle
  temperature: 1.0
  shots: 2  # solved puzzles in a pretrained model's prompt
  pack: 16384  # tokens in one cache
