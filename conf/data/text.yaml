defaults: [_text, _self_]

_target_: lcx.tasks.lm.corpora.UserText
_about_:
  summary: Your own text files or JSON lines
  offers: [text, any_tokenizer]

path: ???  # a file, a folder or a quoted pattern such as `'src/**/*.py'`
