# What all sources of labelled texts share. docs/reference/labelled.md explains it.
_about_:
  only_for:
    prompted: [template, label_words]

template: 'Input: {text}\nLabel: {label}\n\n'
classes: null
label_words: null
val_share: 0.15
test_share: 0.3
val_items: 128
test_items: 512
split_seed: 0
text_column: text
encoding: utf-8-sig
