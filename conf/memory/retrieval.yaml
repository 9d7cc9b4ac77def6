defaults: [_budget, _self_]

_target_: lcx.memory.Retrieval
_about_:
  summary: "RetrievalAttention: offloads the cache, and finds each query's keys by a nearest-neighbour search"

index: graph  # or hnsw, ivf, flat
effort: 2.0  # candidates held for each key wanted
degree: 16
neighbours: 32  # of each query, from which the graph is built
sinks: auto
recent: auto
