"""What a user would run without condlab. Each function returns one that trains an epoch."""

import itertools
import tempfile

import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F


def mlp(widths, activation, *last):
    layers = [m for pair in itertools.pairwise(widths) for m in (nn.Linear(*pair), activation)]
    return nn.Sequential(*layers[:-1], *last)


class Pictures(torch.utils.data.Dataset):
    """Serves each image as torchvision's MNIST and CIFAR do: through PIL and ToTensor."""

    def __init__(self, data):
        from torchvision.transforms import ToTensor

        self.images = torch.from_numpy(data.train.images).movedim(1, -1).squeeze(-1).contiguous()
        self.labels, self.transform = torch.from_numpy(data.train.labels[:, 0]), ToTensor()

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index].numpy())), int(self.labels[index])


def tutorial(data, s, *, autocast=False):
    loader = torch.utils.data.DataLoader(Pictures(data), s.batch_size, shuffle=True)
    sizes = data.train.images[0].size, len(data.attributes[0].classes)
    step = tutorial_cvae(s, *sizes, autocast) if s.model == "cvae" else tutorial_cgan(s, *sizes)
    return lambda: [step(x.flatten(1), y) for x, y in loader]


def tutorial_cvae(s, pixels, classes, autocast):
    encoder = mlp([pixels + classes, *s.hidden, 2 * s.latent_dim], nn.ReLU())
    decoder = mlp([s.latent_dim + classes, *s.hidden[::-1], pixels], nn.ReLU(), nn.Sigmoid())
    adam = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], s.learning_rate)

    def step(x, y):
        label = F.one_hot(y, classes).float()
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            mean, log_var = encoder(torch.cat([x, label], 1)).chunk(2, 1)
            z = mean + torch.randn_like(mean) * (log_var / 2).exp()
            loss = F.binary_cross_entropy(decoder(torch.cat([z, label], 1)), x, reduction="sum")
            loss = loss - 0.5 * (1 + log_var - mean**2 - log_var.exp()).sum()
        adam.zero_grad()
        loss.backward()
        adam.step()
        return loss.item()

    return step


def tutorial_cgan(s, pixels, classes):
    generator = mlp([s.latent_dim + 10, *s.hidden, pixels], nn.LeakyReLU(0.1), nn.Tanh())
    critic = mlp([pixels + 10, *s.discriminator_hidden, 1], nn.LeakyReLU(0.1))
    tables = nn.Embedding(classes, 10), nn.Embedding(classes, 10)
    adams = [
        torch.optim.Adam([*network.parameters(), table.weight], s.learning_rate, (0.5, 0.999))
        for network, table in zip((generator, critic), tables, strict=True)
    ]

    def update(adam, y, *judged):
        logits = [(critic(torch.cat([x, tables[1](y)], 1)), target) for x, target in judged]
        loss = sum(F.binary_cross_entropy_with_logits(o, torch.full_like(o, t)) for o, t in logits)
        adam.zero_grad()
        loss.backward()
        adam.step()
        return loss.item()

    def step(x, y):
        fake = generator(torch.cat([torch.randn(len(x), s.latent_dim), tables[0](y)], 1))
        return update(adams[1], y, (2 * x - 1, 1), (fake.detach(), 0)), update(
            adams[0], y, (fake, 1)
        )

    return step


def pythae(data, s):
    """pythae has no conditional VAE, so this is its plain one with the same widths."""
    from pythae.data.datasets import BaseDataset
    from pythae.models import VAE, VAEConfig
    from pythae.models.base.base_utils import ModelOutput
    from pythae.models.nn import BaseDecoder, BaseEncoder
    from pythae.trainers import BaseTrainer, BaseTrainerConfig

    images = torch.from_numpy(data.train.images).flatten(1) / 255

    class Encoder(BaseEncoder):
        def forward(self, x):
            mean, log_var = self.layers(x).chunk(2, 1)
            return ModelOutput(embedding=mean, log_covariance=log_var)

    class Decoder(BaseDecoder):
        def forward(self, z):
            return ModelOutput(reconstruction=self.layers(z))

    encoder, decoder, pixels = Encoder(), Decoder(), images.shape[1]
    encoder.layers = mlp([pixels, *s.hidden, 2 * s.latent_dim], nn.ReLU())
    decoder.layers = mlp([s.latent_dim, *s.hidden[::-1], pixels], nn.ReLU(), nn.Sigmoid())
    config = VAEConfig(input_dim=(pixels,), latent_dim=s.latent_dim, reconstruction_loss="bce")
    with tempfile.TemporaryDirectory() as scratch:
        trainer = BaseTrainer(
            VAE(config, encoder, decoder),
            BaseDataset(images, torch.from_numpy(data.train.labels)),
            training_config=BaseTrainerConfig(
                output_dir=scratch,
                per_device_train_batch_size=s.batch_size,
                learning_rate=s.learning_rate,
                no_cuda=True,
            ),
        )
        trainer.prepare_training()
    return lambda: trainer.train_step(1)
