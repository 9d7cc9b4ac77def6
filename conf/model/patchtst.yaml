_target_: lcx.models.forecast.patchtst.PatchTST
_about_:
  summary: PatchTST, a Transformer over patches of each channel
  offers: [forecaster, gradient, mixer_slot]

patch: 16
stride: 8
dim: 16
heads: 4
layers: 3
hidden: 128
dropout: auto  # 0.3, or 0 beyond a million training values
norm: batch  # or layer
quantiles: false  # learn them by the pinball loss, in place of task.loss

ibf: false
beta: 1.0e-4  # the weight of IBF's compression loss
temperature: 0.5  # of IBF's Gumbel-sigmoid gate

htm: false
pieces: 2
split: block  # or interval
