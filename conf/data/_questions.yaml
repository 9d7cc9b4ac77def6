# What all sets of written questions share. docs/guides/questions.md explains it.
tokenizer: bytes  # bytes, a Hugging Face tokenizer's name, or a tokenizer.json; a pretrained model uses its own
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
val_share: 0.1  # the fraction of the contexts for validation, or of the questions if there is only one context
val_items: null  # the most validation contexts; null uses all
test_items: null  # the most test contexts; null uses all
