_target_: lcx.parallel.base.Parallelism
_about_:
  summary: One process on one device
