# lcx sweep lm/recall
summary: A contest on recall between attention, Mamba, Titans and a hybrid; hours on a CPU
experiment: lm/recall
objective: {val/recall: maximize}
trials: 6
pruner: none  # these mixers sit on a plateau and then learn abruptly, so an early score says little
contest: {key: attention, seeds: 3}
space:
  optimizer.lr: {low: 1.0e-3, high: 1.0e-2, log: true}
  attention:
    choices:
      dense:
        attention.qk_norm: [false, true]
      mamba:
        attention.state: [16, 32, 64]
      mamba2:
        attention.state: [32, 64, 128]
      titans_lmm: &titans
        attention.depth: [1, 2]
        attention.step: {low: 0.1, high: 1.0, log: true}
      titans_mac: *titans
      titans_mag: *titans
      titans_mal: *titans
      hybrid:
        attention.pattern: [[mamba, dense], [dense, mamba], [mamba2, window]]
