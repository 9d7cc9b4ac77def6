defaults: [_prompts, _self_]

_target_: lcx.tasks.routing.prompts.UserPrompts
_about_:
  summary: Your own prompts, with or without answers, as CSV, JSON lines or plain lines
  offers: [prompts]

path: ???
answer_column: null
