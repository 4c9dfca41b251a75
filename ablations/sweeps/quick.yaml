# Both models on scikit-learn's 8x8 digits. It needs no download.
name: quick
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  model: {values: [cvae, cgan]}
  dataset: {value: digits}
  epochs: {value: 80}
  val_fraction: {value: 0.25}
  hidden: {value: [128]}
  latent_dim: {value: 8}
  kl_weight: {values: [0, 0.3, 4]}
  conditioning: {values: [concat, embedding, film]}
  seed: {values: [0, 1, 2]}
