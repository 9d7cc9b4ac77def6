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

  curve: []  # more values of memory.keep, which share the prefill
  baseline: true  # false leaves out the full cache, for a context that does not fit the device
  batch_size: auto  # the questions on one context that are answered at once
  sees_question: false  # true compresses the context anew with each question
  chat_template: true  # if the model has one
  max_length: null  # the model's window. A longer prompt loses its middle
  new_tokens: null  # each kind of question has its own limit
  temperature: 0.0

data:
  eval_batch_size: 1  # an item is a context with its questions
