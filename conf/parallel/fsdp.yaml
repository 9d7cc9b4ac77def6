_target_: lcx.parallel.fsdp.FullySharded
_about_:
  summary: As ddp, with weights, gradients and the optimiser's state sharded (FSDP2)
  needs:
    gradient: it shards what gradient descent holds
