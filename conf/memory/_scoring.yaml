defaults: [_evicting, _self_]

bits: null  # the bits to which kept keys and values are quantised: 8, 4 or 2; null does not quantise
