_target_: lcx.models.forecast.auto.Auto
_about_:
  summary: Fits several kinds of forecaster, and combines them by validation
  offers: [forecaster, may_download]

families: [ridge, quantile_mlp, trees, statistical]  # the models to try; you can add chronos, which is downloaded
steps: 2000  # the most training steps of each network
chronos: amazon/chronos-2  # the Hugging Face name or the folder of Chronos-2, if `families` lists it
