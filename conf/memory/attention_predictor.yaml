defaults: [_budget, _self_]

_target_: lcx.memory.AttentionPredictor
_about_:
  summary: "AttentionPredictor: offloads the cache, and prefetches the tokens that it predicts will get attention"

keep: auto  # 0.3, or less if the device would then hold over three quarters of the full cache
protocol: authors  # a question is read densely; or sparse, as by the other policies
selector: network  # or previous, average
predictor: null  # the folder of a run of task=traces
history: auto  # the predictor's own, or else 8
block: auto  # the predictor's own, or else 16
calibrate_every: 5  # null for never
prefetch: true
dense_layers: 2
sinks: auto
recent: auto
