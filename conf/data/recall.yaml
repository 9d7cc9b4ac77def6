defaults: [_generated, _self_]

_target_: lcx.tasks.lm.generated.Recall
_about_:
  summary: Generated keys and values, asked for again after a gap
  offers: [text]

pairs: 8  # key-value pairs in a sequence
key_length: 1  # characters in a key
answer_length: 1  # characters in a value
