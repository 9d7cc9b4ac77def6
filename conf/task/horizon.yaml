# @package _global_
defaults:
  - override /model: logistic
  - override /data: simulated_attempts

task:
  _target_: lcx.tasks.horizon.task.TimeHorizon
  _about_:
    summary: The length of task that an AI model completes half the time, and how fast that length doubles
    needs:
      success_curve: it fits the chance of success against a task's length
      attempts: it reads which tasks each model finished, or the horizons themselves
    protocol: [task.weighting, task.since, task.until, data.test_share]

  weighting: sqrt_family  # or equal_task
  draws: 1000
  since: null  # the first and last release dates in the trend
  until: null
  extrapolate: false  # whether a horizon outside the lengths that were tried joins the trend
