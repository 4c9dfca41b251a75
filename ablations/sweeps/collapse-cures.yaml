# Remedies for posterior collapse, at a KL weight that causes it. Watch kl and latent_use.
name: collapse-cures
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  dataset: {value: mnist}
  epochs: {value: 10}
  kl_weight: {value: 16}
  free_bits: {values: [0, 0.5]}
  kl_warmup: {values: [0, 5]}
  kl_cycles: {values: [0, 2]}
  seed: {values: [0, 1, 2]}
