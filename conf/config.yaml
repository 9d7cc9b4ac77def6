# Every key here can be set on the command line. docs/reference/configuration.md explains them.
defaults:
  - _self_
  - model: null
  - data: null
  - attention: dense
  - memory: full
  - parallel: single
  - launcher: local
  - task: ltsf  # last, since a task picks its own default model and data

seed: 0  # the seed of the initial weights, the order of the data and all other randomness
output_dir: null  # the run folder; null makes runs/EXPERIMENT/TIME
init_from: null  # the folder of a run whose best weights this run starts from
backend: auto  # the kernels to use: auto, cpu, triton, sdpa, chunked or reference
stages: [fit, validate, test]  # the stages to run; leave out test while you choose settings

tracking:
  uri: null  # the MLflow store: a folder, a SQLite URI, a server or none; null is `$MLFLOW_TRACKING_URI` or ./mlruns
  experiment: null  # the MLflow experiment to log to; null uses the name of lcx's experiment
  name: null  # the run's name in MLflow; null makes one up

data:
  batch_size: 32  # items in a training batch, over all devices together
  eval_batch_size: 64  # items in a validation or test batch; it does not affect the scores

trainer:
  accelerator: auto  # the kind of device: auto, cpu or cuda
  devices: 1  # devices on each machine; more than one needs a parallel strategy
  num_nodes: 1  # the number of machines; more than one needs a parallel strategy
  precision: auto  # the number format: auto, 32-true, 64-true, tf32, bf16-mixed or, on a GPU, 16-mixed
  deterministic: true  # whether to use only deterministic operators on a GPU
  max_epochs: 10  # the most epochs of training; null sets no limit
  max_steps: null  # the most optimiser steps; null sets no limit
  max_time: null  # the limit on training time across resumes, as seconds, HH:MM:SS or DD:HH:MM:SS
  limit_train_batches: null  # the number or fraction of batches in an epoch; null uses all
  accumulate_grad_batches: 1  # batches in one optimiser step
  gradient_clip_val: null  # the norm at which gradients are clipped; null does not clip
  log_every_n_steps: 20  # steps that each logged train/loss averages
  activation_checkpointing: false  # whether to save memory by recomputing each layer in the backward pass
  compile: false  # whether to apply torch.compile to the model

optimizer:
  algorithm: adamw  # the optimiser: adamw, or sgd without momentum
  lr: 1.0e-3  # the peak learning rate
  weight_decay: 0.0  # the weight decay, which skips biases and normalisation layers
  betas: [0.9, 0.999]  # AdamW's decay rates for the mean gradient and the mean squared gradient
  schedule: cosine  # the learning rate schedule: cosine, linear or constant
  warmup: 0.05  # the learning rate's warm-up: a fraction of the steps if below 1, or else a number of steps

early_stopping:
  patience: null  # epochs without improvement on validation before training stops; null never stops early
  min_delta: 0.0  # the smallest change that counts as an improvement

checkpoint:
  every_n_steps: 500  # steps between saves of last.ckpt, which is also saved after each epoch

callbacks: {}  # your own Lightning callbacks by name, each with a `_target_` and its arguments
scorers: {}  # your own metrics by name, each with a `_target_` and its arguments
