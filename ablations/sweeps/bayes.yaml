# A Bayesian search on digits that stops weak trials early.
name: bayes
project: condlab
method: bayes
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
run_cap: 30
early_terminate: {type: hyperband, min_iter: 10, eta: 3}
parameters:
  dataset: {value: digits}
  epochs: {value: 80}
  val_fraction: {value: 0.25}
  hidden: {value: [128]}
  repeats: {value: 2}
  kl_weight: {distribution: log_uniform_values, min: 0.01, max: 4.0}
  learning_rate: {distribution: log_uniform_values, min: 0.0003, max: 0.01}
  latent_dim: {min: 2, max: 32}
  conditioning: {values: [concat, embedding, film]}
