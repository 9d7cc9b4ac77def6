_target_: lcx.models.logistic.Logistic
_about_:
  summary: A logistic curve of success against the logarithm of a task's length
  offers: [success_curve]

penalty: 1.0e-5  # the penalty on the curve's slope; this is METR's value since 2026, and its paper has 0.1
