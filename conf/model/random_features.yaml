_target_: lcx.models.random_features.RandomFeatures
_about_:
  summary: A linear readout of random features for each class, as the score of a diffusion
  offers: [linear_players]

features: 16
