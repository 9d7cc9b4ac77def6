defaults: [patchtst, _self_]

_about_:
  summary: PIH, which is PatchTST with IBF and HTM
  offers: [forecaster, gradient, mixer_slot]

ibf: true
htm: true
pieces: 4  # these two did best on ETTh1's validation split
split: interval
