_target_: lcx.models.planted_order.PlantedOrder
_about_:
  summary: A stand-in for a language model that answers best for a known order of its prompt's examples
  offers: [prompted]
  needs:
    topics: it matches whole words, which must tell the labels apart

gain: 3.0  # the correct label's lead in logits under the planted order; the noise has a standard deviation of 1
