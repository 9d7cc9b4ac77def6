defaults: [_prompts, _self_]

_target_: lcx.tasks.routing.prompts.WordProblems
_about_:
  summary: Generated sums of one step, with their answers
  offers: [prompts]
