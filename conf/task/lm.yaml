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

  length: 128
  eval_lengths: [256, 512]
  probes: 128  # items that are scored at each of those lengths
  start_token: true  # begin each sequence as a pretrained model's tokenizer begins a text
  new_tokens: null  # that predict writes: 200, or one answer of generated data
  temperature: 0.0
