defaults: [patchtst, _self_]

_about_:
  summary: PatchTST with a learned filter on its patches (IBF) and a hybrid of Transformer and Mamba (HTM)
  offers: [forecaster, gradient, mixer_slot]

ibf: true  # whether to use PIH's Information Bottleneck Filter (IBF), a learned gate on each token
htm: true  # whether to use PIH's Hybrid Transformer-Mamba (HTM): a Mamba layer, then attention within pieces
pieces: 4  # parts into which HTM splits the tokens; this and `split` were chosen on ETTh1's validation set
split: interval  # how HTM splits the tokens: block takes neighbours, and interval takes every k-th token
