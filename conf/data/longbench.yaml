defaults: [_questions, _self_]

_target_: lcx.tasks.longqa.longbench.LongBench
_about_:
  summary: LongBench's 21 tasks
  offers: [questions, any_tokenizer]

path: null  # LongBench's data.zip or its unpacked folder; null downloads it from the Hugging Face Hub
kinds: null  # the benchmark's tasks to run; null runs all
prompts_path: null  # LongBench's dataset2prompt.json, to use its prompts in place of lcx's wording
