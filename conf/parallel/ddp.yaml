_target_: lcx.parallel.base.Parallelism
_about_:
  summary: Each of trainer.devices has the whole model, and its share of the items
