_target_: lcx.models.forecast.chronos.Chronos
_about_:
  summary: Chronos-2, a pretrained forecaster that takes covariates; needs the extra `chronos`
  offers: [forecaster, may_download, seedless]

name: amazon/chronos-2  # the model's name on the Hugging Face Hub, or its folder
revision: null  # the model's commit on the Hub; null uses a fixed commit of the default model
context: 2048  # the most past time steps that the model reads
