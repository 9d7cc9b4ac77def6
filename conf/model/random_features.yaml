_target_: lcx.models.random_features.RandomFeatures
_about_:
  summary: A linear model on random features for each class, which learns a diffusion's score function
  offers: [linear_players]

features: 16  # random features in each class's linear model
