# @package _global_
defaults:
  - override /model: linear_attention
  - override /data: linear_prompts

task:
  _target_: lcx.tasks.robustness.TASKS
  _about_:
    summary: Adversarial training with short suffixes, tested against long ones
    needs:
      open_to_suffixes: the attack on a suffix is worked out for the model
    only_for:
      regression_prompts: [radius]
    protocol: [task.lengths, task.radius, data.classes, data.val_share, data.test_share, data.val_items,
               data.test_items, data.split_seed, val/left_out, test/left_out]

  train_length: 8  # of the suffix, in pairs or words; 0 is clean training
  lengths: [4, 8, 16, 32, 64]  # that are tested, beside 0
  radius: 2.0  # how far an input of the suffix may be moved

data:
  eval_batch_size: 1024
