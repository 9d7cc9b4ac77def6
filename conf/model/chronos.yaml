_target_: lcx.models.forecast.chronos.Chronos
_about_:
  summary: Chronos-2, a pretrained forecaster that takes covariates; needs the extra `chronos`
  offers: [forecaster, may_download, seedless]

name: amazon/chronos-2
revision: null
context: 2048
