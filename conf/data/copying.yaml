_target_: lcx.tasks.longqa.copying.Copying
_about_:
  summary: Generated lists of shuffled sentences, from which a passage is to be copied
  offers: [questions, any_tokenizer]

words: 1200  # words in a context
copied: 24  # words in the passage to copy
questions: 2  # questions on each context
val_items: 1  # contexts for validation
test_items: 6  # contexts for the test
tokenizer: bytes  # bytes, a Hugging Face tokenizer's name, or a tokenizer.json; a pretrained model uses its own
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
