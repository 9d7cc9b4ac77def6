# @package _global_
defaults:
  - override /model: unet
  - override /data: turbulence

task:
  _target_: lcx.tasks.pde.task.Emulation
  _about_:
    summary: Emulating a PDE, judged by free rollouts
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
  pushforward: 0
  noise: 0.0  # the deviation of the noise on training inputs
  ema: 0.9995
  steps: 100  # that predict writes

data:
  eval_batch_size: 1  # an item is a whole bundle of rollouts
