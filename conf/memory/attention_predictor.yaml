defaults: [_budget, _self_]

_target_: lcx.memory.AttentionPredictor
_about_:
  summary: "AttentionPredictor: offloads the cache, and prefetches the tokens that it predicts will get attention"

keep: auto  # the fraction of tokens to read; auto is 0.3, or less to hold at most 75% of the full cache on the device
protocol: authors  # how a question is read: authors uses full attention, and sparse stays within the budget
selector: network  # what predicts attention: the trained network, the previous token's attention, or the recent average
predictor: null  # the folder of a run of task=traces, whose trained network selector=network needs
history: auto  # past tokens whose attention the prediction uses; auto is the trained network's number, or else 8
block: auto  # tokens in a block; auto is the trained network's number, or else 16
calibrate_every: 5  # decoding steps between computations of the full attention weights; null for never
prefetch: true  # whether to fetch the next token's blocks as soon as a layer finishes
dense_layers: 2  # initial layers that keep the full cache
sinks: auto  # initial tokens that are always read; auto is the paper's number, up to an eighth of the budget
recent: auto  # latest tokens that are always read; auto is the paper's number, up to a quarter of the budget
