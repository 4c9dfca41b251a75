# The cGAN study: 54 runs. A file of its own, since W&B would cross it with the KL weights.
# The default networks are a tutorial's, and too small to show what a cGAN can do. These are larger.
name: cgan
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  model: {value: cgan}
  dataset: {value: mnist}
  epochs: {value: 10}
  hidden: {value: [256, 512]}
  discriminator_hidden: {value: [512, 256]}
  batch_norm: {value: true}
  latent_dim: {values: [2, 16, 64]}
  learning_rate: {values: [0.0003, 0.001]}
  conditioning: {values: [concat, embedding, film]}
  seed: {values: [0, 1, 2]}
