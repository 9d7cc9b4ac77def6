defaults: [patchtst, _self_]

_about_:
  summary: PIH, which is PatchTST with IBF and HTM
  offers: [forecaster, gradient, mixer_slot]

ibf: true
htm: true
