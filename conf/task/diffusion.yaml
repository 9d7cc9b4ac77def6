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

  objective: plain  # the loss: plain, mutual (mutual learning), cbdm, or balanced (plain, with classes drawn uniformly)
  sampling: natural  # the classes' shares of a batch: natural as in the data, or balanced for equal shares
  target: auto  # what the network predicts: noise or image; auto is noise only for very small images
  networks: shared  # shared trains one network for all classes, and separate trains one for each
  beta: 0.03  # the weight of the mutual learning penalty
  beta_images: 100  # a class's penalty has the weight beta x beta_images / its size; null gives every class beta
  peers: 1  # other classes with whose predictions the mutual penalty compares each image's
  tau: 1.0  # the weight of CBDM's penalty
  label_dropout: 0.1  # the fraction of images that train without a label, for classifier-free guidance
  ema: 0.9999  # the decay of the moving average of the weights, which generates all images
  epoch_images: auto  # images in an epoch, to which a smaller training set is repeated; auto follows the image size

  sampler: dpm  # the sampling method: dpm (DPM-Solver++), ddim or ddpm
  sampling_steps: 10  # denoising steps that generate an image
  guidance: 0.0  # the weight of classifier-free guidance; 0 turns it off
  samples: 148  # images that are generated of each class for the test
  val_samples: 74  # images that are generated of each class for validation
  spread_penalty: true  # whether the Fréchet distance penalises too little variety; without that, it can favour a blur
  features: null  # a pretrained vision model whose features replace pixels in scores, such as facebook/dinov2-small
  feature_size: 84  # the side in pixels to which images are scaled for the `features` model
  fid: false  # whether to also report the Fréchet Inception distance, which needs `lcx[fid]`

  classes: null  # the classes that `lcx predict` generates; null is all of them
  count: 16  # images of each class that `lcx predict` generates
  top_up: null  # in place of `count`, `lcx predict` generates what each class lacks of this many training images

data:
  batch_size: 64  # images in a training batch
  eval_batch_size: 256  # images in a batch for validation, the test and `lcx predict`

trainer:
  gradient_clip_val: 1.0  # the norm at which gradients are clipped
