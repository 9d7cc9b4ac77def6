defaults: [_budget, _self_]

_target_: lcx.memory.Quest
_about_:
  summary: "Quest: divides the cache into pages, and reads those whose keys could score highest"

keep: auto  # 0.3, or less if the device would then hold over three quarters of the full cache
page: 16
dense_layers: 2
offload: true  # false leaves all keys on the device, as the paper does
