_target_: lcx.tasks.nash.data.Gaussians
_about_:
  summary: Small generated samples of Gaussian classes at several distances, for task=nash
  offers: [known_scores]

offsets: [0.25, 1.0, 3.0]
counts: [36, 14]
deviation: 1.0
draws: 20
eval_samples: 500
