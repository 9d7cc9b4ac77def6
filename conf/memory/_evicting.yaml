defaults: [_budget, _self_]

prefill_chunk: null  # compress after every so many tokens, so that the full cache is never held
