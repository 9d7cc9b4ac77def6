defaults: [_generated, _self_]

_target_: lcx.tasks.lm.generated.Needle
_about_:
  summary: A generated pass key, hidden in text
  offers: [text]

answer_length: 4  # characters in the pass key
