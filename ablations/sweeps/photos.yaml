# Convolutional models for small photos: 18 runs. Name your own with --set dataset=photos/.
name: photos
project: condlab
method: grid
metric: {name: val_quality, goal: maximize}
command: [condlab, trial, "${args_json}"]
parameters:
  model: {values: [cvae, cgan]}
  dataset: {value: cifar10}
  epochs: {value: 15}
  architecture: {value: conv}
  channels: {value: [32, 64, 128]}
  upsampling: {value: nearest}
  hidden: {value: []}
  latent_dim: {value: 128}
  batch_norm: {value: true}
  kl_weight: {value: 0.1}
  prior: {value: fitted}
  discriminator_hidden: {value: []}
  projection: {value: true}
  conditioning: {values: [concat, embedding, film]}
  seed: {values: [0, 1, 2]}
