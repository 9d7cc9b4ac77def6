defaults: [_graphs, _self_]

_target_: lcx.tasks.graph_reasoning.sources.Bridge
_about_:
  summary: Two chains of junctions, each joined to the next by a short and a long path, with dead ends
  offers: [graphs, any_tokenizer]

depth: 2
short: 3
long: 5
dead_end: 3
