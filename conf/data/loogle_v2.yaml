defaults: [_questions, _self_]

_target_: lcx.tasks.longqa.loogle.Loogle
_about_:
  summary: LooGLE v2's ten tasks, on contexts of 16 thousand to 2 million tokens
  offers: [questions, any_tokenizer]

path: null  # the benchmark's rows as JSON lines; null downloads them from the Hugging Face Hub
kinds: null  # the benchmark's tasks to run; null runs all
