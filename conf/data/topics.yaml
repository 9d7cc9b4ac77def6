defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.Topics
_about_:
  summary: 1,200 generated lists of words on three topics, for icl/control
  offers: [labelled_texts, any_tokenizer, topics]
