# What all corpora share. docs/guides/language.md explains it.
tokenizer: bytes  # bytes, a Hugging Face tokenizer's name, or a tokenizer.json; a pretrained model uses its own
split: [0.9, 0.05, 0.05]  # fractions of the text for training, validation and the test
eval_tokens: 1000000  # the most tokens to score in validation, and again in the test
skip_repeats: true  # whether scoring skips passages that also occur in an earlier split
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
field: text  # the field that holds the text in a JSON-lines file
