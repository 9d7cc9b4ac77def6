defaults: [_softmax, _self_]

_target_: lcx.attention.seer.Seer
_about_:
  summary: SeerAttention, block-sparse by a learned gate
  offers: [causal, bidirectional, softmax, full_attention, decoding, dense_decoding]
  needs:
    mixer_slot: a token mixer has to sit in a backbone's slot
    gradient: its gate has to be trained

block: auto  # tokens in a block; auto is a power of two, at most 64, that gives at least 16 blocks
sparsity: 0.5  # the fraction of the attention map's blocks to skip
threshold: null  # if set, the blocks that score above this are kept, and `sparsity` is ignored
select: gate  # what chooses the blocks: the learned gate, or the baselines oracle, local or random
lookahead: prefill  # when later tokens may help to choose blocks: never, prefill (in a prompt) or always
distill: auto  # whether to train only the gates; auto is true for a pretrained model
measure_mass: false  # whether to report the share of dense attention on the kept blocks, which costs a dense pass
