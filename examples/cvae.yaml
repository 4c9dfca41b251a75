# Sweeps the training function in cvae.py. It needs no download.
name: my-cvae
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  model: {value: "cvae.py:fit"}
  dataset: {value: digits}
  val_fraction: {value: 0.25}
  beta: {values: [0, 0.2, 4]}
  latent: {values: [2, 8]}
  seed: {values: [0, 1, 2]}
