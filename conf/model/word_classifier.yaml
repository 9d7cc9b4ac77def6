_target_: lcx.models.word_classifier.WordClassifier
_about_:
  summary: A small classifier on the mean of a text's word embeddings
  offers: [open_to_suffixes, gradient]
  needs:
    labelled_texts: it reads words

dim: 32  # the width of a word's embedding
buckets: 16384  # rows of the embedding table, into which words are hashed
