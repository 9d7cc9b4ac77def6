defaults: [_questions, _self_]

_target_: lcx.tasks.longqa.longbench.LongBench
_about_:
  summary: LongBench's 21 tasks
  offers: [questions, any_tokenizer]

path: null  # its data.zip or folder, if not from the Hugging Face Hub
kinds: null  # all
prompts_path: null  # JSON with a prompt for each task, in place of ours
