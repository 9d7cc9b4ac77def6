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

  train_length: 8  # the adversarial suffix's length in training, in pairs or words; 0 trains without an attack
  lengths: [4, 8, 16, 32, 64]  # the suffix lengths to test, beside 0
  radius: 2.0  # the distance by which the attacker may move each input of a regression suffix

data:
  eval_batch_size: 1024  # prompts or texts in a validation or test batch
