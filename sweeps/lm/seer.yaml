# lcx sweep lm/seer
summary: SeerAttention's blocks and budget, for the front of loss against sparsity
experiment: lm/quick
overrides: [attention=seer]
objective: {val/loss: minimize, val/sparsity: maximize}
trials: 16
space:
  attention.sparsity: {low: 0.3, high: 0.9}
  attention.block: [4, 8, 16]
