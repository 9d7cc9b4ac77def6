# What all corpora share. docs/guides/language.md explains it.
tokenizer: bytes
split: [0.9, 0.05, 0.05]
eval_tokens: 1000000
skip_repeats: true  # false also scores the passages that an earlier split of the same corpus holds
encoding: utf-8-sig
field: text
