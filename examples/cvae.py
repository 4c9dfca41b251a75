"""A CVAE as a tutorial writes it. The lines marked `condlab` are all that a sweep needs."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset


class CVAE(nn.Module):
    def __init__(self, pixels, classes, latent, width):
        super().__init__()
        self.classes = classes
        self.encoder = nn.Sequential(
            nn.Linear(pixels + classes, width), nn.ReLU(), nn.Linear(width, 2 * latent)
        )
        self.decoder = nn.Sequential(
            nn.Linear(latent + classes, width), nn.ReLU(), nn.Linear(width, pixels), nn.Sigmoid()
        )

    def encode(self, x, y):
        return self.encoder(torch.cat([x.flatten(1), F.one_hot(y, self.classes)], 1)).chunk(2, 1)

    def decode(self, z, y):
        return self.decoder(torch.cat([z, F.one_hot(y, self.classes)], 1))


def fit(task, beta=1.0, latent=8, width=128, lr=0.003, epochs=60):  # condlab
    loader = DataLoader(TensorDataset(task.images, task.labels), 128, shuffle=True)  # condlab
    model = CVAE(task.images[0].numel(), task.classes, latent, width).to(task.device)  # condlab
    optimiser = torch.optim.Adam(model.parameters(), lr)
    for _ in task.epochs(epochs, model):  # condlab
        for x, y in loader:
            x, y = x.to(task.device), y.to(task.device)  # condlab
            mean, log_var = model.encode(x, y)
            out = model.decode(mean + torch.randn_like(mean) * (log_var / 2).exp(), y)
            recon = F.binary_cross_entropy(out, x.flatten(1), reduction="sum") / len(x)
            kl = 0.5 * (mean**2 + log_var.exp() - log_var - 1).sum() / len(x)
            optimiser.zero_grad()
            (recon + beta * kl).backward()
            optimiser.step()
            task.log(recon=recon, kl=kl)  # condlab
        task.hand_over(decode=model.decode, latent_dim=latent)  # condlab
    return dict(decode=model.decode, encode=model.encode, latent_dim=latent)  # condlab
