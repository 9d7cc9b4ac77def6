defaults: [_budget, _self_]

_target_: lcx.memory.Quest
_about_:
  summary: "Quest: keeps everything on the device, and reads the most promising pages"

page: 16
dense_layers: 2
