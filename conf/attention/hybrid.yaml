_about_:
  summary: A mixer for each layer, from a pattern that repeats

pattern: [mamba, dense]  # a member's options go under its name, as in attention.mamba.state
