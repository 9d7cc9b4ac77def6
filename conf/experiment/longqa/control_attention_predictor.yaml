# @package _global_
# lcx +experiment=longqa/control_attention_predictor memory.selector=network memory.predictor=RUN_DIR
defaults:
  - override /task: longqa
  - override /data: copying
  - override /memory: attention_predictor

_about_:
  summary: AttentionPredictor's positive control, in which a passage is copied with a budget of 512 tokens

task:
  new_tokens: 32
  chat_template: false

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct

memory:
  tokens: 512
  selector: previous
