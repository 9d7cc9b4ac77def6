# What the generated texts share. docs/guides/language.md explains it.

train_items: 1000000  # generated sequences for training
eval_items: 512  # generated sequences for validation, and again for the test
encoding: utf-8-sig  # the encoding of the prompts that `lcx predict` reads
field: text  # the field that holds a prompt, if `lcx predict` reads JSON lines
