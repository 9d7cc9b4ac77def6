# @package _global_
defaults:
  - override /model: row_predictor
  - override /data: traces

task:
  _target_: lcx.tasks.traces.task.RowForecasting
  _about_:
    summary: Predicting the next token's attention weights, to train the network of memory=attention_predictor
    needs:
      row_predictor: it trains a network on rows of attention
      traces: it reads recordings of attention
    protocol: [task.keep, data.passages, data.rows, data.block, data.margin]

  objective: cross_entropy  # or mse
  keep: 0.15  # the share of blocks that a forecast may choose

data:
  eval_batch_size: 512
