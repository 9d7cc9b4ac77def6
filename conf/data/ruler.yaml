_target_: lcx.tasks.longqa.generated.Generated
_about_:
  summary: Long-context retrieval, variable tracking, word counting and questions, in the style of RULER
  offers: [questions, any_tokenizer]

kinds: [keys]  # the kinds of question to generate; docs/reference/benchmarks.md lists all twelve
lengths: [1024]  # the context lengths to generate, each as the most tokens in a context
questions: 4  # questions on each context, for the kinds that ask several
digits: 7  # digits in a hidden number
filler: prose  # the text that surrounds the hidden facts: prose or noise
val_items: 4  # contexts for validation
test_items: 20  # contexts for the test
squad_path: null  # SQuAD's dev-v2.0.json, for the kind squad; null downloads it
hotpotqa_path: null  # HotpotQA's hotpot_dev_distractor_v1.json, for the kind hotpotqa; null downloads it
tokenizer: bytes  # bytes, a Hugging Face tokenizer's name, or a tokenizer.json; a pretrained model uses its own
encoding: utf-8-sig  # the encoding of text files; utf-8-sig is UTF-8 with or without a byte order mark
