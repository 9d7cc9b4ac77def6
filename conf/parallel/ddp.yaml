_target_: lcx.parallel.base.Parallelism
_about_:
  summary: Data parallelism, in which each device has the whole model and a share of each batch
