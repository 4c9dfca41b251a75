# A remedy for label leakage, at a KL weight that causes it. Watch probe_z and swap_accuracy.
name: leakage-cures
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  dataset: {value: mnist}
  epochs: {value: 10}
  kl_weight: {value: 0.1}
  adversary_weight: {values: [0, 10, 100]}
  seed: {values: [0, 1, 2]}
