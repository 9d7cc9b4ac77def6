_target_: lcx.models.forecast.auto.Auto
_about_:
  summary: Fits several kinds of forecaster, and combines them by validation
  offers: [forecaster, may_download]

families: [ridge, quantile_mlp, trees, statistical]  # and chronos, which is downloaded
steps: 2000  # the most for each network
chronos: amazon/chronos-2
