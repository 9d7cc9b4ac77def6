# @package _global_
defaults:
  - override /model: selective
  - override /data: linear_prompts

task:
  _target_: lcx.tasks.regression.task.Regression
  _about_:
    summary: In-context linear regression, compared with what one layer can achieve in theory
    needs:
      regressor: it predicts a query's label from the pairs before it
      regression_prompts: it knows each prompt's true weights
    protocol: [data.val_items, data.test_items]

data:
  batch_size: 256  # prompts in a training batch
  eval_batch_size: 1024  # prompts in a validation or test batch
