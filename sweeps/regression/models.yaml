# lcx sweep regression/models
summary: The state size of one Mamba-style layer, compared with a decoder with each of three mixers
experiment: regression/mixers
objective: {val/loss: minimize}
trials: 20
space:
  optimizer.lr: {low: 1.0e-3, high: 2.0e-2, log: true}
  model:
    choices:
      selective:
        model.state: [8, 16, 80]
      decoder:
        attention: [dense, mamba, mamba2]
