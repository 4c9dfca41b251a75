# Sharp reconstruction against obeying the label, on digits. W&B follows metric alone.
name: pareto
project: condlab
method: bayes
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
run_cap: 30
parameters:
  objectives: {value: [val_recon, val_swap_accuracy]}
  dataset: {value: digits}
  epochs: {value: 80}
  val_fraction: {value: 0.25}
  hidden: {value: [128]}
  kl_weight: {distribution: log_uniform_values, min: 0.01, max: 4.0}
  latent_dim: {min: 2, max: 32}
