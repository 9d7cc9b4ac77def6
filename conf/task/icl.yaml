# @package _global_
defaults:
  - override /model: pretrained
  - override /data: support

task:
  _target_: lcx.tasks.icl.task.Ordering
  _about_:
    summary: Text classification, by a language model with examples in its prompt or by a cheaper classifier
    offers: [takes_memory]
    needs:
      prompted: it asks a model that has already been trained
      labelled_texts: it shows the model examples with their labels
    frozen: true
    unused_with:
      method=auto: [random_orders, correlations, clusters, clustering, rounds, candidates, keep, shuffled_share,
                    search_within, search_between, probes, probe_source, probe_label, probes_every, temperature,
                    prior, tau, epvi]
      method=random: [clusters, clustering, rounds, candidates, keep, shuffled_share, search_within, search_between]
    protocol: [data.classes, data.val_share, data.test_share, data.val_items, data.test_items, data.split_seed]

  method: auto  # the best on validation; or one prompt, ordered by hido, global_entropy, local_entropy, pdo or random
  families: [tfidf, embedding, drawn, typical, nearest, averaged]  # that auto tries
  shots: auto  # 50, or one for each class if there are more
  balanced: true  # draw the classes in turn
  spare_rows: null  # the most training rows to learn from beside the demonstrations; null allows all
  calibration_rows: 32  # spare ones, or else demonstrations that are held out; 0 leaves the scores as they are
  embedder: sentence-transformers/all-MiniLM-L6-v2  # or tfidf, which downloads nothing
  skip_labels: true  # those that cannot win are not read to their end
  pack: 1024  # tokens of queries in one pass

  # The rest is for the methods that order one prompt.
  random_orders: 24  # that the test compares with
  correlations: true  # score those on probes too

  clusters: 3
  clustering: kmeans  # or random, with the same sizes
  rounds: 2
  candidates: 8
  keep: 2
  shuffled_share: 0.5
  search_within: true
  search_between: true

  probes: 32
  probe_source: written  # by the model; or training
  probe_label: top  # or sampled
  probes_every: round  # or step
  temperature: 1.0
  prior: mean  # the mean prediction on the probes; or blank, that of a prompt with no texts
  tau: 0.0
  epvi: entropy  # or kl

data:
  eval_batch_size: 1  # an item is a whole order
