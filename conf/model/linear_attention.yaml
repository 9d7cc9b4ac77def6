_target_: lcx.models.regressor.base.LinearAttention
_about_:
  summary: One layer of linear attention, for in-context regression
  offers: [regressor, open_to_suffixes, gradient]
  needs:
    regression_prompts: it reads pairs of numbers
