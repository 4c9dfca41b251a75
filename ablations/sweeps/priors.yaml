# The CVAE study under both priors. In the folder of `sweep.yaml` it trains nothing.
name: priors
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  dataset: {value: mnist}
  epochs: {value: 10}
  latent_dim: {values: [2, 16, 64]}
  kl_weight: {values: [0, 0.1, 0.5, 1, 4, 16]}
  conditioning: {values: [concat, embedding, film]}
  prior: {values: [standard, fitted]}
  seed: {values: [0, 1, 2]}
