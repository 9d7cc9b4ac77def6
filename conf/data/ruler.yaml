_target_: lcx.tasks.longqa.generated.Generated
_about_:
  summary: Long-context retrieval, variable tracking, word counting and questions, in the style of RULER
  offers: [questions, any_tokenizer]

kinds: [keys]  # docs/reference/benchmarks.md lists the twelve
lengths: [1024]  # the most tokens of a context
questions: 4  # on each
digits: 7
filler: prose  # or noise
val_items: 4
test_items: 20
squad_path: null  # SQuAD's dev-v2.0.json, if it is not to be downloaded
hotpotqa_path: null  # likewise HotpotQA's hotpot_dev_distractor_v1.json
tokenizer: bytes
encoding: utf-8-sig
