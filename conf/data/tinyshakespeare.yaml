defaults: [_text, _self_]

_target_: lcx.tasks.lm.corpora.PublicText
_about_:
  summary: Passages of Shakespeare's plays, 1.1 MB
  offers: [text, any_tokenizer]

name: tinyshakespeare  # which published data set to load
