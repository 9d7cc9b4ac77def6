# lcx sweep icl/prompt [data=labelled data.path=FILE]
summary: The number of shots, the template, and how many rows calibrate the prompt
experiment: icl/quick
objective: {val/accuracy: maximize}
trials: 12
space:
  task.shots: [12, 24, 48]
  data.template: ['Input: {text}\nLabel: {label}\n\n', 'Text: {text}\nCategory: {label}\n\n', '"{text}" is about {label}.\n']
  task.calibration_rows: [16, 32, 64]
