_target_: lcx.tasks.nash.data.Gaussians
_about_:
  summary: A few samples of Gaussian classes that lie near or far, drawn many times over
  offers: [known_scores]

offsets: [0.25, 1.0, 3.0]
counts: [36, 14]
deviation: 1.0
draws: 20
eval_samples: 500
