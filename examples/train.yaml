# Sweeps the script train.py on MNIST. Each parameter reaches it as a flag, such as --beta=1.
name: my-script
project: condlab
program: train.py
method: grid
metric: {name: val_quality, goal: maximize}
parameters:
  beta: {values: [1, 0, 32]}
  seed: {values: [0, 1, 2]}
