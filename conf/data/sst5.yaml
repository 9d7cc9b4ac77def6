defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.PublicTexts
_about_:
  summary: Sentences from film reviews, in five grades of sentiment
  offers: [labelled_texts, any_tokenizer]

name: sst5  # which published data set to load
template: 'Review: {text}\nSentiment: {label}\n\n'  # the format of one example in the prompt
