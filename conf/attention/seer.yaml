defaults: [_softmax, _self_]

_target_: lcx.attention.seer.Seer
_about_:
  summary: SeerAttention, block-sparse by a learned gate
  offers: [causal, bidirectional, softmax, full_attention, decoding, dense_decoding]
  needs:
    mixer_slot: a token mixer has to sit in a backbone's slot
    gradient: its gate has to be trained

block: auto
sparsity: 0.5
threshold: null  # if set, it takes the place of sparsity
select: gate  # or a baseline: oracle, local or random
lookahead: prefill  # where later tokens may help to choose a block's keys: never, prefill or always
distill: auto  # true for a pretrained model
measure_mass: false
