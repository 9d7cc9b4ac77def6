_target_: lcx.data.regression.LinearPrompts
_about_:
  summary: Generated inputs and outputs of a linear function that is new in every prompt
  offers: [regression_prompts]

dim: 4
shots: 50
variances: null  # of the inputs' entries; null is 1 for each
train_items: 1000000
val_items: 4000
test_items: 40000
