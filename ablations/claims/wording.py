"""What each deciding rule of a claim says when it holds, in their order, after a "that".

The verdict regroups them by result, so none may lean on the one before it.
"""

WHEN_IT_HOLDS = {
    "posterior-collapse": (
        "z goes unused at KL weight 64",
        "the samples at weight 64 are close to each class's average",
        "the default model does use z",
    ),
    "label-leakage": (
        "a swapped label is often disobeyed at KL weight 0",
        "the class can be read from z at weight 0",
        "a swapped label is often disobeyed at weight 0.1",
        "the class can be read from z at weight 0.1",
        "the default model obeys a swapped label more often than at weight 0",
    ),
    "fixed-z-test": (
        "one z gives far fewer classes across the labels at KL weight 0",
        "one z gives far fewer classes at weight 0.1",
    ),
    "large-latent": (
        "under half of 64 dimensions stay in use",
        "a latent of 64 carries under half of what the default one does",
    ),
    "tiny-latent": (
        "a latent of 2 gives samples of lower quality",
        "a latent of 2 gives less varied samples",
        "a latent of 2 reconstructs images worse",
    ),
    "takes-requests": (
        "the CVAE draws the class asked for",
        "the cGAN draws the class asked for",
        "the plain VAE is near chance",
        "the plain GAN is near chance",
    ),
    "centroids": (
        "a plain VAE's own cluster centres give some control",
        "the centres of another run give much less control",
    ),
    "shared-style": (
        "one z keeps its thickness across labels",
        "one z keeps its slant",
        "one z keeps its vertical position",
    ),
    "latent-overlap": (
        "the class is easier to read from a plain VAE's z than from a CVAE's",
        "the classes separate in the plain VAE",
        "the classes overlap in the CVAE",
        "giving the encoder the label explains most of the gap between the two",
    ),
    "digit-difficulty": (
        "4, 5, 8 and 9 lie further from their real images than 1, 0 and 7",
        "4, 5, 8 and 9 are mistaken more often",
        "1, 0 and 7 are the best three",
        "4, 5, 8 and 9 are the worst four",
    ),
    "film-power": (
        "FiLM obeys the label more often than concatenation",
        "FiLM obeys the label more often than a scaled-up one-hot vector",
        "FiLM's samples have higher quality than with a scaled-up one-hot vector",
        "FiLM has more parameters",
    ),
    "embedding-scales": (
        "a 50-wide embedding obeys 100 labels about as often as one-hot vectors do",
        "the embedding's samples are about as good",
        "the embedding has fewer parameters",
    ),
    "discriminator-label": (
        "a cGAN obeys the label far less if its discriminator does not see it",
        "such a cGAN is not far above chance",
    ),
    "concat-dim0": (
        "the batch doubles in silence where z and the label are equally wide",
        "the batch doubles with the default sizes",
    ),
    "scalar-label": (
        "a column of numbers in place of one-hot vectors raises an error",
        "a flat vector of numbers raises an error",
    ),
    "eval-mode": (
        "leaving out eval() changes the samples of a model with dropout",
        "leaving it out changes the samples of a model with batch norm",
        "leaving it out changes the samples of the default model",
    ),
}
