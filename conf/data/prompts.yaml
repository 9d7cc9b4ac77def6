defaults: [_prompts, _self_]

_target_: lcx.tasks.routing.prompts.UserPrompts
_about_:
  summary: Your own prompts, with or without answers, as CSV, JSON lines or plain lines
  offers: [prompts]

path: ???  # the file of prompts
answer_column: null  # the column of correct answers, which the accuracy needs
