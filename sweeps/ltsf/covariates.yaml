# lcx sweep ltsf/covariates data=csv data.path=sales.csv 'data.known=[price]'
summary: A contest between the fast forecasters that take covariates, by their quantile loss
experiment: ltsf/quick
objective: {val/sql: minimize}
trials: 8
contest: {key: model, seeds: 3}
space:
  model:
    choices:
      ridge:
        model.center: [true, false]
      trees:
        model.leaves: [15, 63, 255]
        model.learning_rate: {low: 0.03, high: 0.2, log: true}
      quantile_mlp:
        model.anchor: [level, season]
        model.dropout: {low: 0.0, high: 0.3, step: 0.1}
        model.lr: {low: 5.0e-4, high: 5.0e-3, log: true}
