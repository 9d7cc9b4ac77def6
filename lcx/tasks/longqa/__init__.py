"""Questions on long contexts, answered from a memory policy and from the full cache."""
