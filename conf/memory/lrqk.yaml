defaults: [_budget, _self_]

_target_: lcx.memory.LRQK
_about_:
  summary: "LRQK: offloads the cache, and fetches the tokens that a low-rank approximation of the keys ranks highest"

keep: auto  # the fraction of tokens to read; auto is 0.3, or less to hold at most 75% of the full cache on the device
rank: auto  # the rank of the approximation; auto is a quarter of the head size, or less to fit the budget
iterations: 2  # iterations in each fit of the approximation
reuse: true  # whether to reuse chosen tokens that are already on the device, instead of fetching them again
basis_weight: 1.0  # the paper's weight lambda in the fit during prefill
logit_weight: 1.0  # the paper's weight lambda in the fit during decoding
sinks: 0  # initial tokens that are always read, within the budget
recent: auto  # latest tokens that are always read; auto is the paper's number, up to a quarter of the budget
