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

  weighting: sqrt_family  # sqrt_family gives a family of n tasks the weight sqrt(n); equal_task weights tasks alike
  draws: 1000  # bootstrap samples for the confidence intervals
  since: null  # the earliest release date of a model in the trend; null sets no limit
  until: null  # the latest release date of a model in the trend; null sets no limit
  extrapolate: false  # whether the trend includes horizons that lie outside the task lengths that were tried
