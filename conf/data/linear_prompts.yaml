_target_: lcx.data.regression.LinearPrompts
_about_:
  summary: Generated inputs and outputs of a linear function that is new in every prompt
  offers: [regression_prompts]

dim: 4  # the dimension of an input x
shots: 50  # example pairs (x, y) in a prompt
variances: null  # the variance of each entry of x; null is 1 for all
train_items: 1000000  # prompts for training
val_items: 4000  # prompts for validation
test_items: 40000  # prompts for the test
