# @package _global_
defaults:
  - override /model: decoder
  - override /data: pydoc

task:
  _target_: lcx.tasks.lm.task.LanguageModelling
  _about_:
    summary: Language modelling, trained on short sequences and tested on long ones
    offers: [splits_sequences, takes_memory]
    needs:
      language_model: it predicts each next token
      text: it reads tokens
    protocol: [task.length, task.probes, data.tokenizer, data.split, data.eval_tokens,
               val/left_out, test/left_out]

  length: 128  # tokens in a training sequence
  eval_lengths: [256, 512]  # other sequence lengths to score at, in tokens
  probes: 128  # sequences that are scored at each length
  start_token: true  # whether each sequence begins with a pretrained model's start token, if it has one
  new_tokens: null  # tokens that `lcx predict` writes; null is 200, or one answer for generated data
  temperature: 0.0  # the sampling temperature of `lcx predict`; 0 is greedy
