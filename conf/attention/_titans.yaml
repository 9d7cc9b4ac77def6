# What the four Titans share. docs/reference/mixers.md explains it.
chunk: auto
depth: 2
conv: 4
step: 1.0
momentum: true
forgetting: true
persistent: 4
