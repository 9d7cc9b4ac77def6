defaults: [_budget, _self_]

_target_: lcx.memory.Quest
_about_:
  summary: "Quest: divides the cache into pages, and reads those whose keys could score highest"

keep: auto  # the fraction of tokens to read; auto is 0.3, or less to hold at most 75% of the full cache on the device
page: 16  # tokens in a page
dense_layers: 2  # initial layers that keep the full cache
offload: true  # whether to hold the cache in host memory; false leaves it on the device, as the paper does
