defaults: [_labelled, _self_]

_target_: lcx.data.labelled.sources.UserTexts
_about_:
  summary: Your own texts and labels, as CSV or JSON lines
  offers: [labelled_texts, any_tokenizer]

path: ???  # the file of texts and labels
test_path: null  # a separate file of test texts; null holds out `test_share` of `path`
label_column: label  # the column of labels
