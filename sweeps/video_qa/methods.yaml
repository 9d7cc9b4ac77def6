# lcx sweep video_qa/methods [data=videos data.path=FILE]
summary: The three ways of selecting frames, for the trade-off between accuracy and tokens
experiment: video_qa/quick
overrides: [data.val_items=16, data.test_items=32]
objective: {val/accuracy: maximize, val/tokens: minimize}
trials: 12
space:
  task.uniform: [0, 1, 2]
  task.threshold: {low: 0.1, high: 0.6}
  task.method:
    choices:
      single_step:
      hierarchical:
        task.neighbours: [1, 2]
      dynamic_segment:
        task.segments: [2, 4, 8]
