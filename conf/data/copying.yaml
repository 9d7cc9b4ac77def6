_target_: lcx.tasks.longqa.copying.Copying
_about_:
  summary: Generated lists of shuffled sentences, from which a passage is to be copied
  offers: [questions, any_tokenizer]

words: 1200  # in a context
copied: 24  # words in an answer
questions: 2  # on each context
val_items: 1
test_items: 6
tokenizer: bytes
encoding: utf-8-sig
