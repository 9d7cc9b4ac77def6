_target_: lcx.parallel.ulysses.Ulysses
_about_:
  summary: "Ulysses: splits each sequence over the devices, and splits attention by heads"
  needs:
    splits_sequences: the task has to put one loss together from the ranks' tokens
    tokenwise: outside the mixer, no token may need its neighbours
    pairwise: the mixer must be a softmax in which each logit needs only its own query and key

replicas: 1  # data-parallel groups of devices, each of which takes its own part of a batch
fsdp: false  # whether to also shard the weights over all devices
