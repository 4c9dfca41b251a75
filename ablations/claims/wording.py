"""What each deciding rule of a claim says when it holds, in their order, after a "that"."""

WHEN_IT_HOLDS = {
    "posterior-collapse": (
        "z goes unused at KL weight 64",
        "the samples are then close to each class's average",
        "the default model does use z",
    ),
    "label-leakage": (
        "a swapped label is often disobeyed at KL weight 0",
        "the class can then be read from z",
        "it is often disobeyed at weight 0.1",
        "the class can be read from z at 0.1",
        "the default model obeys it more often",
    ),
    "fixed-z-test": (
        "one z gives far fewer classes across the labels at KL weight 0",
        "it gives far fewer at weight 0.1",
    ),
    "large-latent": (
        "under half of 64 dimensions stay in use",
        "such a latent carries under half of what the default one does",
    ),
    "tiny-latent": (
        "a latent of 2 gives samples of lower quality",
        "its samples vary less",
        "it reconstructs images worse",
    ),
    "takes-requests": (
        "the CVAE draws the class asked for",
        "the cGAN does too",
        "the plain VAE is near chance",
        "the plain GAN is near chance",
    ),
    "centroids": (
        "a plain VAE's own cluster centres give some control",
        "the centres of another run give much less",
    ),
    "shared-style": (
        "one z keeps its thickness across labels",
        "it keeps its slant",
        "it keeps its vertical position",
    ),
    "latent-overlap": (
        "the class is easier to read from a plain VAE's z than from a CVAE's",
        "the classes separate in the plain VAE",
        "they overlap in the CVAE",
        "giving the encoder the label explains most of that gap",
    ),
    "digit-difficulty": (
        "4, 5, 8 and 9 lie further from their real images than 1, 0 and 7",
        "they are mistaken more often",
        "1, 0 and 7 are the best three",
        "4, 5, 8 and 9 are the worst four",
    ),
    "film-power": (
        "FiLM obeys the label more often than concatenation",
        "it still does once the one-hot vector is scaled up",
        "its samples then have higher quality",
        "it has more parameters",
    ),
    "embedding-scales": (
        "a 50-wide embedding obeys 100 labels about as often as one-hot vectors do",
        "its samples are about as good",
        "it has fewer parameters",
    ),
    "discriminator-label": (
        "a cGAN obeys the label far less if its discriminator does not see it",
        "it is then not far above chance",
    ),
    "concat-dim0": (
        "the batch doubles in silence where z and the label are equally wide",
        "it does so with the default sizes",
    ),
    "scalar-label": (
        "a column of numbers in place of one-hot vectors raises an error",
        "a flat vector of numbers does too",
    ),
    "eval-mode": (
        "leaving out eval() changes the samples of a model with dropout",
        "it changes those of a model with batch norm",
        "it changes those of the default model",
    ),
}
