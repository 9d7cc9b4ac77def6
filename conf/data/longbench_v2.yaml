defaults: [_questions, _self_]

_target_: lcx.tasks.longqa.longbench_v2.LongBenchV2
_about_:
  summary: LongBench v2's 503 questions with four choices, on 8 thousand to 2 million words
  offers: [questions, any_tokenizer]

path: null  # LongBench v2's data.json; null downloads it from the Hugging Face Hub
kinds: null  # the domains or sub-domains to run; null runs all
prompt_path: null  # LongBench v2's prompts/0shot.txt, to use its prompt in place of lcx's wording
