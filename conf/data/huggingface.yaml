defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.HubTexts
_about_:
  summary: Texts and labels from a Hugging Face data set
  offers: [labelled_texts, any_tokenizer]

name: ???  # the data set's name on the Hugging Face Hub, or its folder
subset: null  # the data set's subset (its configuration), if it has several
revision: null  # the data set's branch, tag or commit on the Hub
label_column: label  # the column of labels
