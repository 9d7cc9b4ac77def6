# @package _global_
defaults:
  - override /model: patch_mlp
  - override /data: digits

task:
  _target_: lcx.tasks.diffusion.task.Diffusion
  _about_:
    summary: Class-conditional diffusion on long-tailed images
    offers: [splits_sequences]
    needs:
      denoiser: it takes the noise out of an image
      labelled_images: it learns to generate each class
    unused_with:
      objective=plain: [beta, beta_images, peers, tau]
    protocol:
      [task.samples, task.val_samples, task.spread_penalty, task.features, task.feature_size,
       data.held_out, data.imbalance, data.head, data.split_seed, data.near_copies]

  objective: plain  # or mutual, cbdm
  sampling: natural  # or balanced: an equal share of each batch for each class
  target: auto  # what the network guesses: the noise in very small images, or else the image
  networks: shared  # or separate: one for each class
  beta: 0.03  # the weight of the mutual term
  beta_images: 100  # a class's weight is beta times this over its size; null gives all classes beta
  peers: 1  # the most other classes that it asks about an image
  tau: 1.0  # the weight of CBDM's term
  label_dropout: 0.1
  ema: 0.9999
  epoch_images: auto  # a smaller training set is repeated to make an epoch; auto follows the images' size

  sampler: dpm  # or ddim, ddpm
  sampling_steps: 10
  guidance: 0.0
  samples: 148  # generated of each class, for the test
  val_samples: 74
  spread_penalty: true  # without it, the Fréchet distance of a small class favours a blur
  features: null  # a pretrained vision model that scores in place of the pixels, such as facebook/dinov2-small
  feature_size: 84  # the side to which images are scaled for it
  fid: false

  classes: null  # that predict generates: all of them
  count: 16  # of each
  top_up: null  # in place of count: what each class lacks of this many

data:
  batch_size: 64
  eval_batch_size: 256

trainer:
  gradient_clip_val: 1.0
