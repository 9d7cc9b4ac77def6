# As it was shipped under format 1, for the sweeps that began then.
summary: The number of shots, the template and HIDO's own settings
experiment: icl/quick
objective: {val/accuracy: maximize}
trials: 12
space:
  task.shots: [12, 24, 48]
  data.template: ['Input: {text}\nLabel: {label}\n\n', 'Text: {text}\nCategory: {label}\n\n', '"{text}" is about {label}.\n']
  task.clusters: [2, 3]
  task.tau: {low: -1.0, high: 1.0}
