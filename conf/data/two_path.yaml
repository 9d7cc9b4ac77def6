defaults: [_graphs, _self_]

_target_: lcx.tasks.graph_reasoning.sources.TwoPath
_about_:
  summary: Generated graphs of two paths, one of which leads from the start to a target
  offers: [graphs, any_tokenizer]

length: 5  # edges in each path
