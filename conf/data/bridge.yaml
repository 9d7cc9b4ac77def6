defaults: [_graphs, _self_]

_target_: lcx.tasks.graph_reasoning.sources.Bridge
_about_:
  summary: Generated graphs to search, with a short path, a long path and dead ends between junctions
  offers: [graphs, any_tokenizer]

depth: 2
short: 3
long: 5
dead_end: 3
