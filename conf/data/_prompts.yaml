# What the sources of prompts share. docs/guides/routing.md explains it.

val_share: 0.15
test_share: 0.2
train_items: 256  # prompts, at most; null takes all
val_items: 64
test_items: 64
split_seed: 0
prompt_column: prompt
encoding: utf-8-sig
