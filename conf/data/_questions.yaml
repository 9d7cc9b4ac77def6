# What all sets of written questions share. docs/guides/questions.md explains it.
tokenizer: bytes
encoding: utf-8-sig
val_share: 0.1  # of the contexts, or of the questions on a single one
val_items: null
test_items: null
