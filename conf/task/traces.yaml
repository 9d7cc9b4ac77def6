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

  objective: cross_entropy  # the training loss: cross_entropy or mse
  keep: 0.15  # the fraction of blocks that a prediction may choose when it is scored

data:
  eval_batch_size: 512  # rows of attention weights in a validation or test batch
