# Does bfloat16 change the quality of the samples? Run it with --settle 20.
name: precision
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  dataset: {value: mnist}
  epochs: {value: 10}
  conditioning: {value: embedding}
  precision: {values: [float32, bfloat16]}
  seed: {values: [0, 1, 2]}
