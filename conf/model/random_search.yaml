_target_: lcx.models.random_search.RandomSearch
_about_:
  summary: A random depth-first search of a graph, in the place of a language model
  offers: [language_model]
  needs:
    graphs: it writes its chains by searching one
