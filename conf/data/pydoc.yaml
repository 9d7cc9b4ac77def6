defaults: [_text, _self_]

_target_: lcx.tasks.lm.corpora.PythonReference
_about_:
  summary: Python's language reference, 0.4 MB; ships with Python
  offers: [text, any_tokenizer]
