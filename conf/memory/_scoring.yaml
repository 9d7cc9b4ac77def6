defaults: [_evicting, _self_]

bits: null  # 8, 4 or 2 quantises what is kept
