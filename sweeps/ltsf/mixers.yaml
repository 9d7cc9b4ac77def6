# lcx sweep ltsf/mixers [data=csv data.path=load.csv]
summary: A contest between the mixers that are fast in PatchTST
experiment: ltsf/quick
overrides: [model=patchtst]
objective: {val/mse: minimize}
trials: 6
contest: {key: attention, seeds: 3}
space:
  optimizer.lr: {low: 3.0e-4, high: 1.0e-2, log: true}
  attention:
    choices:
      dense:
        attention.positions: [none, rope, alibi]
      window:
        attention.window: [4, 8, 16]
      scale_invariant:
        attention.tau: {low: 1.0, high: 100.0, log: true}
      mamba:
        attention.state: [8, 16]
