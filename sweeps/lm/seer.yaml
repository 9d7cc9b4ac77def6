# lcx sweep lm/seer
summary: SeerAttention's block size and budget, for the trade-off between loss and sparsity
experiment: lm/quick
overrides: [attention=seer]
objective: {val/loss: minimize, val/sparsity: maximize}
trials: 16
space:
  attention.sparsity: {low: 0.3, high: 0.9}
  attention.block: [4, 8, 16]
