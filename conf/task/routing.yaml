# @package _global_
defaults:
  - override /model: pair
  - override /data: word_problems

task:
  _target_: lcx.tasks.routing.task.Routing
  _about_:
    summary: Token routing, in which a small language model writes and a large one supplies the difficult tokens
    needs:
      routed_pair: it chooses between two models at each token
      prompts: it has them answer prompts
    protocol: [task.new_tokens, data.val_share, data.test_share, data.val_items, data.test_items, data.split_seed]

  new_tokens: 64  # the most tokens in an answer
  sentence_tokens: 16  # the most tokens of the two sentences that the verifier compares where the models disagree
  label_batch: 16  # prompts whose tokens are labelled together and cached as one file

  verifier: embedding  # what decides whether a token changes the meaning: embedding, judge, mismatch or a plugin's name
  verifier_model: sentence-transformers/all-MiniLM-L6-v2  # the verifier's sentence encoder or judge model
  similarity: 0.8  # the cosine similarity below which verifier=embedding says that two sentences differ

  recall: 0.95  # the threshold is set to catch this fraction of the validation tokens that change the meaning
  threshold: null  # a fixed router threshold, in place of `recall`; 0 always uses the large model, and above 1 never
  shares: [0.1, 0.25]  # fractions of tokens for the large model at which the test also scores each routing rule

data:
  batch_size: 256  # tokens in a training batch of the router
  eval_batch_size: 16  # prompts in a validation or test batch

trainer:
  max_epochs: 20  # the most epochs of training

optimizer:
  lr: 3.0e-4  # the peak learning rate
  weight_decay: 5.0e-4  # the weight decay
