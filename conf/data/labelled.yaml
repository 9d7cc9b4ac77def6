defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.UserTexts
_about_:
  summary: Your own texts and labels, as CSV or JSON lines
  offers: [labelled_texts, any_tokenizer]

path: ???
test_path: null
label_column: label
