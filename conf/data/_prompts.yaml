# What the sources of prompts share. docs/guides/routing.md explains it.

val_share: 0.15  # the fraction of the prompts for validation
test_share: 0.2  # the fraction of the prompts for the test
train_items: 256  # the most training prompts; null uses all
val_items: 64  # the most validation prompts; null uses all
test_items: 64  # the most test prompts; null uses all
split_seed: 0  # the seed that assigns items to the splits, which the run's seed does not affect
prompt_column: prompt  # the column of prompts
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
