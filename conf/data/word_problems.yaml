defaults: [_prompts, _self_]

_target_: lcx.tasks.routing.prompts.WordProblems
_about_:
  summary: Generated one-step arithmetic word problems, with their answers
  offers: [prompts]
