_about_:
  summary: A mixer for each layer, from a pattern that repeats

pattern: [mamba, dense]  # each layer's mixer, repeated if need be; set their options as in attention.mamba.state
