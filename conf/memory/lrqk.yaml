defaults: [_budget, _self_]

_target_: lcx.memory.LRQK
_about_:
  summary: "LRQK: offloads the cache, and fetches the tokens that a low-rank approximation of the keys ranks highest"

keep: auto  # 0.3, or less if the device would then hold over three quarters of the full cache
rank: auto  # a quarter of the head size, or less to fit a budget in bytes
iterations: 2
reuse: true  # false fetches every chosen token anew
basis_weight: 1.0
logit_weight: 1.0
sinks: 0
recent: auto
