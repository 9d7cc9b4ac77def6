# @package _global_
# lcx +experiment=routing/paper_scale data.path=problems.jsonl
defaults:
  - override /task: routing
  - override /data: prompts

_about_:
  summary: Token routing between models of 1.5B and 32B, as in R2R's paper; for a GPU of 141 GB

# The paper's verifier has 72B weights, and would not fit beside the pair.
task:
  new_tokens: 32768
  sentence_tokens: 128
  label_batch: 1
  verifier: judge
  verifier_model: Qwen/Qwen2.5-7B-Instruct

model:
  small: deepseek-ai/DeepSeek-R1-Distill-Qwen-1.5B
  large: deepseek-ai/DeepSeek-R1-Distill-Qwen-32B
  thinking: true
  width: 1024
  blocks: 6

data:
  answer_column: answer
  train_items: null
  batch_size: 1024
  eval_batch_size: 1

trainer:
  max_epochs: 50

optimizer:
  lr: 5.0e-5

early_stopping:
  patience: 10
