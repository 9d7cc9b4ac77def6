defaults: [_questions, _self_]

_target_: lcx.tasks.longqa.source.OwnQuestions
_about_:
  summary: Your own documents and questions, as JSON lines
  offers: [questions, any_tokenizer]

path: ???  # the file of contexts, questions and answers
metric: f1  # how a reply is scored against the answer: f1, contains, exact or rouge_l
new_tokens: 64  # the most tokens in a reply, unless task.new_tokens is set
