# The CVAE study: 162 runs. `condlab sweep sweep.yaml` and `wandb sweep sweep.yaml` both take it.
name: cvae
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  model: {value: cvae}
  dataset: {value: mnist}
  epochs: {value: 10}
  latent_dim: {values: [2, 16, 64]}
  kl_weight: {values: [0, 0.1, 0.5, 1, 4, 16]}
  conditioning: {values: [concat, embedding, film]}
  seed: {values: [0, 1, 2]}
