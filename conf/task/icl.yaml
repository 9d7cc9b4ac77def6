# @package _global_
defaults:
  - override /model: pretrained
  - override /data: support

task:
  _target_: lcx.tasks.icl.task.Ordering
  _about_:
    summary: Classifying text from many demonstrations in the prompt, and choosing their order
    offers: [takes_memory]
    needs:
      prompted: it asks a model that has already been trained
      labelled_texts: it shows the model examples with their labels
    frozen: true
    protocol: [data.classes, data.val_share, data.test_share, data.val_items, data.test_items, data.split_seed]

  method: hido  # or random, global_entropy, local_entropy, pdo
  shots: 50
  balanced: true  # draw the classes in turn
  random_orders: 24  # that the test compares with

  clusters: 3
  clustering: kmeans  # or random, with the same sizes
  embedder: sentence-transformers/all-MiniLM-L6-v2  # or tfidf
  rounds: 2
  candidates: 8
  keep: 2
  shuffled_share: 0.1
  search_within: true
  search_between: true

  probes: 32
  probe_source: written  # by the model; or training
  temperature: 1.0
  tau: 0.0
  epvi: entropy  # or kl
  pack: 1024  # tokens of queries in one pass

data:
  eval_batch_size: 1  # an item is a whole order
