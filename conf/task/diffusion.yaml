# @package _global_
defaults:
  - override /model: mlp
  - override /data: digits

task:
  _target_: lcx.tasks.diffusion.task.Diffusion
  _about_:
    summary: Class-conditional diffusion on long-tailed images
    offers: [splits_sequences]
    needs:
      denoiser: it guesses the noise in an image
      labelled_images: it learns to draw each class
    protocol:
      [task.samples, task.val_samples, task.spread_penalty, data.held_out, data.imbalance, data.head, data.split_seed, data.near_copies]

  objective: mutual  # or plain, balanced, cbdm
  networks: shared  # or separate: one for each class
  beta: 0.1  # the weight of the mutual term
  peers: 9  # the most other classes that it asks about an image
  tau: 1.0  # the weight of CBDM's term
  label_dropout: 0.1
  ema: 0.9999
  epoch_images: 32000  # a smaller training set is repeated to make an epoch

  sampler: ddim  # or ddpm
  sampling_steps: 50
  guidance: 0.0
  samples: 148  # drawn of each class, for the test
  val_samples: 74
  spread_penalty: true  # without it, the Fréchet distance of a small class favours a blur
  fid: false

  classes: null  # that predict draws: all of them
  count: 16  # of each
  top_up: null  # in place of count: what each class lacks of this many

data:
  batch_size: 64
  eval_batch_size: 256

trainer:
  gradient_clip_val: 1.0
