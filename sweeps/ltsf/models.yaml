# lcx sweep ltsf/models [data=csv data.path=load.csv]
summary: A contest between the forecasters, each tuned with the same number of trials
experiment: ltsf/quick
objective: {val/mse: minimize}
trials: 8
contest: {key: model, seeds: 3}
space:
  task.lookback: [96, 192, 336, 512]
  model:
    choices:
      ridge:
        model.penalty: {low: 0.1, high: 1.0e+5, log: true}
      dlinear:
        optimizer.lr: &rate {low: 3.0e-4, high: 1.0e-2, log: true}
        model.average_over: [13, 25, 49]
      itransformer:
        optimizer.lr: *rate
        model.dropout: &dropout {low: 0.0, high: 0.4, step: 0.1}
      patchtst:
        optimizer.lr: *rate
        model.dropout: *dropout
      pih:
        optimizer.lr: *rate
        model.dropout: *dropout
