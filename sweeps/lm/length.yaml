# lcx sweep lm/length
summary: Scale-invariant attention and the position schemes, scored at eight times the training length
experiment: lm/quick
objective: {val/loss_at_1024: minimize}
trials: 30
space:
  model.heads: [2, 4, 8]
  attention:
    choices:
      scale_invariant:
        attention.tau: {low: 0.1, high: 100.0, log: true}
        attention.rope_base: &base {low: 2.0, high: 1024.0, log: true}
      dense:
        attention.positions:
          choices:
            alibi:
            ntk:
            p_rope: {attention.rope_base: *base}
            logn: {attention.rope_base: *base}
      window:
        attention.window: [32, 64, 128]
        attention.sinks: [0, 4]
