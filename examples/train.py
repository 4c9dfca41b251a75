"""An ordinary training script. The two lines marked `condlab` are all that a sweep needs."""

import argparse

import torch
from cvae import CVAE
from torch.nn import functional as F

from condlab.ablations import record  # condlab
from condlab.core import load_data


def images_and_labels(dataset):
    train = load_data(dataset).train  # any other way to read them does as well
    return torch.from_numpy(train.images).flatten(1) / 255, torch.from_numpy(train.labels[:, 0])


def loss_of(model, x, y, beta):
    mean, log_var = model.encode(x, y)
    out = model.decode(mean + torch.randn_like(mean) * (log_var / 2).exp(), y)
    kl = 0.5 * (mean**2 + log_var.exp() - log_var - 1).sum()
    return (F.binary_cross_entropy(out, x, reduction="sum") + beta * kl) / len(x)


def train(dataset, beta, latent, lr, epochs, seed):
    torch.manual_seed(seed)
    x, y = images_and_labels(dataset)
    model = CVAE(x.shape[1], int(y.max()) + 1, latent, 256)
    optimiser = torch.optim.Adam(model.parameters(), lr)
    for epoch in range(epochs):
        for rows in torch.randperm(len(x)).split(128):
            loss = loss_of(model, x[rows], y[rows], beta)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.2f}")
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--dataset", default="mnist")
    parser.add_argument("--beta", type=float, default=1.0)
    parser.add_argument("--latent", type=int, default=8)
    parser.add_argument("--lr", type=float, default=0.003)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    model = train(**vars(args))
    parts = {"decode": model.decode, "encode": model.encode, "latent_dim": args.latent}
    record(**parts, dataset=args.dataset)  # condlab
