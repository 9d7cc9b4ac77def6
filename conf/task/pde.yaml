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

  horizon: auto  # steps that are scored against the truth: 50, or what the trajectories allow
  leads: [1, 10, 25, 50, 100]
  rollouts: 32
  long_steps: 2000
  long_rollouts: 8
  long_splits: [test]
  conserve: []  # channels whose mean over space every rollout holds
  together: 8  # rollouts in one pass

  start_up: 0.075  # the share of training samples for each start-up mode
  pushforward: auto  # the most steps on the model's own output: 3, or what the trajectories allow
  noise: 0.03  # on training inputs, as the median share of the change in a step
  ema: 0.9995
  steps: 100  # that predict writes

data:
  batch_size: 8
  eval_batch_size: 1  # an item is a whole bundle of rollouts

trainer:
  gradient_clip_val: 1.0

optimizer:
  lr: 3.0e-3
  betas: [0.9, 0.95]
