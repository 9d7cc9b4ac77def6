_target_: lcx.tasks.nash.data.Gaussians
_about_:
  summary: Small generated samples of Gaussian classes at several distances, for task=nash
  offers: [known_scores]

offsets: [0.25, 1.0, 3.0]  # for each of these, one problem has class means from minus to plus that offset
counts: [36, 14]  # training samples of each class
deviation: 1.0  # the standard deviation of each class
draws: 20  # random games that are played at each offset
eval_samples: 500  # fresh samples that score each class
