defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.SupportMessages
_about_:
  summary: 300 support messages in six classes, model-written and model-labelled
  offers: [labelled_texts, any_tokenizer]

template: 'Message: {text}\nTopic: {label}\n\n'  # the format of one example in the prompt
