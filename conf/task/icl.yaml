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

  method: auto  # auto picks the best classifier; hido, global_entropy, local_entropy, pdo or random orders one prompt
  families: [tfidf, embedding, drawn, typical, nearest, averaged]  # the classifiers that method=auto tries
  shots: auto  # demonstrations (labelled examples) in a prompt; auto is 50, or one for each class if that is more
  balanced: true  # whether demonstrations are drawn from each class in turn
  spare_rows: null  # the most training rows to learn from beside the demonstrations; null allows all
  calibration_rows: 32  # labelled rows that correct a prompt's bias towards some labels; 0 turns calibration off
  embedder: sentence-transformers/all-MiniLM-L6-v2  # the sentence encoder's name or folder; tfidf uses no encoder
  skip_labels: true  # whether to stop scoring a long label once it cannot win; false gives exact probabilities
  pack: 1024  # tokens of input texts in one forward pass; lower it to save memory

  # The rest is for the methods that order one prompt.
  random_orders: 24  # random orders of the demonstrations that the test scores as a baseline
  correlations: true  # whether to report how well each method's score predicts the random orders' test accuracy

  clusters: 3  # clusters into which HIDO groups the demonstrations, at most 5
  clustering: kmeans  # how HIDO forms its clusters: kmeans, or random clusters of the same sizes
  rounds: 2  # rounds of HIDO's search
  candidates: 8  # orders that HIDO tries within each cluster in a round
  keep: 2  # how many of a cluster's best orders go on to HIDO's next round
  shuffled_share: 0.5  # the fraction of a cluster's demonstrations that each candidate order shuffles
  search_within: true  # whether HIDO searches the order within each cluster
  search_between: true  # whether HIDO searches the order of the clusters

  probes: 32  # the number of probes, which are the example texts on which a search scores each order
  probe_source: written  # where probes come from: written by the model, or spare training rows
  probe_label: top  # a probe's label: top takes the model's likeliest label, and sampled draws one
  probes_every: round  # when HIDO writes new probes: once each round, or at each step (for each cluster)
  temperature: 1.0  # the temperature at which the model writes probes
  prior: mean  # the label prior in HIDO's score: the mean prediction on the probes, or that of a blank prompt
  tau: 0.0  # in HIDO's score, a probe's term below this many bits is replaced by its expectation over the labels
  epvi: entropy  # the form of the expectation that replaces a term below `tau`: entropy or kl

data:
  eval_batch_size: 1  # orders of the demonstrations in an evaluation batch; each is scored on all texts
