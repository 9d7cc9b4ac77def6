defaults: [_text, _self_]

_target_: lcx.tasks.lm.corpora.PublicText
_about_:
  summary: Melville's Moby-Dick, 1.2 MB
  offers: [text, any_tokenizer]

name: moby_dick  # which published data set to load
