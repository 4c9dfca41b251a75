# Why do an embedding and FiLM beat concatenation? An embedding starts √10 times longer than a
# one-hot vector, so two variants change that length alone. Run it with --settle 20.
name: ablation
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  dataset: {value: mnist}
  epochs: {value: 10}
  variant:
    values:
      - {name: concat}
      - {name: longer concat, label_scale: 3.16}
      - {name: embedding, conditioning: embedding}
      - {name: shorter embedding, conditioning: embedding, label_scale: 0.316}
      - {name: FiLM, conditioning: film}
  seed: {values: [0, 1, 2]}
