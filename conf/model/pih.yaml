defaults: [patchtst, _self_]

_about_:
  summary: PatchTST with a learned filter on its patches (IBF) and a hybrid of Transformer and Mamba (HTM)
  offers: [forecaster, gradient, mixer_slot]

ibf: true
htm: true
pieces: 4  # these two did best on ETTh1's validation split
split: interval
