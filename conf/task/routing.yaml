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

  new_tokens: 64  # in an answer, at most
  sentence_tokens: 16  # in a continuation that is verified, at most
  label_batch: 16  # prompts that are labelled together, and cached as one file

  verifier: embedding  # or judge, mismatch, or a plugin's
  verifier_model: sentence-transformers/all-MiniLM-L6-v2
  similarity: 0.8  # below this cosine, two embeddings diverge

  recall: 0.95  # of validation's divergent tokens, from which the threshold follows
  threshold: null  # in its place: 0 is the large model alone, and above 1 the small one
  shares: [0.1, 0.25]  # of the large model, at which the test also tries each rule

data:
  batch_size: 256  # tokens
  eval_batch_size: 16  # prompts

trainer:
  max_epochs: 20

optimizer:
  lr: 3.0e-4
  weight_decay: 5.0e-4
