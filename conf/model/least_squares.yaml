_target_: lcx.models.regressor.base.LeastSquares
_about_:
  summary: Least squares on each prompt's pairs
  offers: [regressor, seedless]
