# What the generated texts share. docs/guides/language.md explains it.

train_items: 1000000
eval_items: 512
encoding: utf-8-sig
field: text
