_target_: lcx.tasks.longqa.generated.Generated
_about_:
  summary: Generated needles, chains and word counts, in the style of RULER
  offers: [questions, any_tokenizer]

kinds: [keys]  # and needle, values, queries, tracing, common_words, frequent_words
lengths: [1024]  # the most tokens of a context
questions: 4  # on each
digits: 7
filler: prose  # or noise
val_items: 4
test_items: 20
tokenizer: bytes
encoding: utf-8-sig
