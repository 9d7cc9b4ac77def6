# lcx sweep icl/hido
summary: HIDO's own settings, for a short search on its positive control
experiment: icl/control
overrides: [task.rounds=2]
objective: {val/accuracy: maximize}
trials: 20
space:
  task.clusters: [2, 3]
  task.shuffled_share: {low: 0.1, high: 1.0}
  task.tau: {low: -1.0, high: 1.0}
