# What every policy has. docs/guides/memory.md explains it.
keep: 0.3  # the budget, as the fraction of tokens that each attention head keeps or reads
tokens: null  # the budget as a number of tokens, in place of `keep`
bytes: null  # the budget as device memory, in place of `keep`: a fraction of the full cache, or a size such as 500MB
