defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.PublicTexts
_about_:
  summary: Questions to a bank, by 77 intents
  offers: [labelled_texts, any_tokenizer]

name: banking77  # which published data set to load
template: 'Question: {text}\nIntent: {label}\n\n'  # the format of one example in the prompt
