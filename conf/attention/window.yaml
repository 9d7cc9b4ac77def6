defaults: [_softmax, _self_]

_target_: lcx.attention.window.Window
_about_:
  summary: Sliding-window attention, with optional sink tokens
  offers: [causal, bidirectional, softmax, pairwise, decoding, constant_state]

window: auto  # the attention window in tokens; auto is a quarter of the training length
sinks: 0  # initial tokens that every token sees, even outside its window
