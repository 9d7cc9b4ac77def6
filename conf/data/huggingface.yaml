defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.HubTexts
_about_:
  summary: Texts and labels from a Hugging Face data set
  offers: [labelled_texts, any_tokenizer]

name: ???
subset: null
revision: null
label_column: label
