_target_: lcx.parallel.ulysses.Ulysses
_about_:
  summary: "Ulysses: ranks share each sequence's tokens, and trade them for whole heads in attention"
  needs:
    splits_sequences: the task has to put one loss together from the ranks' tokens
    tokenwise: outside the mixer, no token may need its neighbours
    pairwise: the mixer must be a softmax in which each logit needs only its own query and key

replicas: 1  # groups of ranks, each with its own items
fsdp: false  # also shard the weights over all ranks
