defaults: [_questions, _self_]

_target_: lcx.tasks.longqa.longbench_v2.LongBenchV2
_about_:
  summary: LongBench v2's 503 questions with four choices, on 8 thousand to 2 million words
  offers: [questions, any_tokenizer]

path: null  # its data.json, if not from the Hugging Face Hub
kinds: null  # all domains and sub-domains
prompt_path: null  # its prompts/0shot.txt, in place of our wording
