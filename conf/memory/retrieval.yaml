defaults: [_budget, _self_]

_target_: lcx.memory.Retrieval
_about_:
  summary: "RetrievalAttention: offloads the cache, and finds each query's keys by a nearest-neighbour search"

index: graph  # the search index: graph, hnsw, ivf, or flat for an exact search; all but flat need `lcx[faiss]`
effort: 2.0  # candidates that the search holds for each key that it returns
degree: 16  # edges of each of two kinds that a key has in the graph
neighbours: 32  # nearest keys that each query links when the graph is built
sinks: auto  # initial tokens that are always read; auto is the paper's number, up to an eighth of the budget
recent: auto  # latest tokens that are always read; auto is the paper's number, up to a quarter of the budget
