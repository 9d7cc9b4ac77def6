_target_: lcx.parallel.startrail.StarTrail
_about_:
  summary: "StarTrail: Ring Attention among groups of devices, which sends less from 8 devices on"
  needs:
    splits_sequences: the task has to put one loss together from the ranks' tokens
    tokenwise: outside the mixer, no token may need its neighbours
    pairwise: the mixer must be a softmax in which each logit needs only its own query and key

team_size: 2  # devices in a team; its square must divide the number of devices that share a sequence
replicas: 1  # data-parallel groups of devices, each of which takes its own part of a batch
fsdp: false  # whether to also shard the weights over all devices
