defaults: [_budget, _self_]

prefill_chunk: null  # if set, the cache is compressed every this many tokens, so the full cache is never held
