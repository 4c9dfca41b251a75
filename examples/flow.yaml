# Guidance trades variety for label accuracy. Each seed is trained once, and sampled five ways.
name: flow
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  model: {value: "flow.py:Flow"}
  dataset: {value: mnist}
  epochs: {value: 10}
  guidance: {values: [0.5, 1, 1.5, 2, 3]}
  seed: {values: [0, 1, 2]}
