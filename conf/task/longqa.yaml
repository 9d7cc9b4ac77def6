# @package _global_
defaults:
  - override /model: pretrained
  - override /data: ruler

task:
  _target_: lcx.tasks.longqa.task.LongQuestions
  _about_:
    summary: Question answering on long contexts, with a compressed KV cache and with the full one
    offers: [takes_memory]
    needs:
      language_model: it has a model write its replies
      questions: it reads contexts with questions on them
    frozen: true
    starts_from: [lm]
    protocol: [data.val_share, data.val_items, data.test_items]
    also_reported: [answer_loss]
    baseline_is_full_cache: true

  curve: []  # more values of memory.keep to score; the context is still read only once
  baseline: true  # whether to also score the full cache; set false if the context does not fit the device
  batch_size: auto  # questions on one context that are answered at once; auto is 8, or fewer to save memory
  sees_question: false  # whether the context is compressed separately for each question, with the question appended
  chat_template: true  # whether to use the model's chat template, if it has one
  max_length: null  # the most tokens of prompt and reply; null is the model's limit. A longer context loses its middle
  new_tokens: null  # the most tokens in a reply; null uses the data's own limit
  temperature: 0.0  # the sampling temperature; 0 is greedy

data:
  eval_batch_size: 1  # contexts in an evaluation batch, each with all its questions
