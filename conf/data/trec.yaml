defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.PublicTexts
_about_:
  summary: TREC's questions, by the six types of their answers
  offers: [labelled_texts, any_tokenizer]

name: trec  # which published data set to load
template: 'Question: {text}\nType: {label}\n\n'  # the format of one example in the prompt
