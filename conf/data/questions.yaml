defaults: [_questions, _self_]

_target_: lcx.tasks.longqa.source.OwnQuestions
_about_:
  summary: Your own documents and questions, as JSON lines
  offers: [questions, any_tokenizer]

path: ???
metric: f1  # or contains, exact, rouge_l
new_tokens: 64
