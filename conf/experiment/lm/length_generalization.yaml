# @package _global_
# lcx -m +experiment=lm/length_generalization attention.positions=rope,p_rope,alibi,logn seed=0,1,2
# lcx -m +experiment=lm/length_generalization attention=scale_invariant seed=0,1,2
defaults:
  - override /task: lm
  - override /data: moby_dick

_about_:
  summary: Trained at 128 bytes of Moby-Dick, and tested up to 2,048

task:
  eval_lengths: [256, 512, 1024, 2048]
  probes: 128

attention:
  qk_norm: true

data:
  batch_size: 16

trainer:
  max_epochs: 2
  gradient_clip_val: 1.0

optimizer:
  lr: 1.0e-2
  betas: [0.9, 0.95]
  weight_decay: 0.1
