defaults: [_graphs, _self_]

_target_: lcx.tasks.graph_reasoning.sources.Bridge
_about_:
  summary: Generated graphs to search, with a short path, a long path and dead ends between junctions
  offers: [graphs, any_tokenizer]

depth: 2  # segments in a row between the start and the target
short: 3  # edges in each segment's short path
long: 5  # edges in each segment's long path
dead_end: 3  # edges in each segment's dead end
