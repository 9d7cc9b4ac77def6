# @package _global_
defaults:
  - override /model: spectral
  - override /data: turbulence

task:
  _target_: lcx.tasks.pde.task.Emulation
  _about_:
    summary: Emulating a PDE, scored on autoregressive rollouts
    needs:
      emulator: it steps a field forward in time
      trajectories: it learns from fields on a grid
    protocol: [task.horizon, task.rollouts, task.long_steps, task.long_rollouts,
               data.split, data.frame_stride, data.history, data.crop, data.coarsen, data.unit, data.vorticity,
               data.mask, data.masked_value]

  horizon: auto  # steps in a scored rollout; auto is 50, or as many as the trajectories allow
  leads: [1, 10, 25, 50, 100]  # the numbers of steps ahead at which errors are reported
  rollouts: 32  # scored rollouts in validation, and again in the test
  long_steps: 2000  # steps in a long rollout, which tests stability far past the true data
  long_rollouts: 8  # the number of long rollouts; 0 skips them
  long_splits: [test]  # the splits that get long rollouts: val, test or both
  conserve: []  # names of the channels whose spatial mean is held fixed in every rollout
  together: 8  # rollouts in one batch; lower it to save memory

  start_up: 0.075  # for model=unet, the fraction of training samples that teach it to predict each first coarse draft
  pushforward: auto  # the most steps on the model's own output before a training step; auto is 3 if the data allows
  noise: 0.03  # the noise on training inputs, as a median fraction of the field's change in one step
  ema: 0.9995  # the decay of the moving average of the weights, which all rollouts use
  steps: 100  # steps that `lcx predict` writes

data:
  batch_size: 8  # samples in a training batch
  eval_batch_size: 1  # batches of task.together rollouts to score at once; in `lcx predict`, single rollouts

trainer:
  gradient_clip_val: 1.0  # the norm at which gradients are clipped

optimizer:
  lr: 3.0e-3  # the peak learning rate
  betas: [0.9, 0.95]  # AdamW's decay rates for the mean gradient and the mean squared gradient
