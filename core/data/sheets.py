"""Grids of images as one picture."""

import base64
import io
import math

import numpy as np
from PIL import Image

from .dataset import Pixels

GAP = 110  # the grey between images


def sheet(grid: Pixels) -> Image.Image:
    """From rows × columns × C × H × W."""
    padded = np.pad(grid, ((0, 0), (0, 0), (0, 0), (0, 1), (0, 1)), constant_values=GAP)
    rows, columns, channels, height, width = padded.shape
    flat = padded.transpose(0, 3, 1, 4, 2).reshape(rows * height, columns * width, channels)
    return Image.fromarray(flat[:-1, :-1, 0] if channels == 1 else flat[:-1, :-1])


def square_sheet(images: Pixels) -> Image.Image:
    columns = math.ceil(math.sqrt(len(images)))
    spare = np.full((-len(images) % columns, *images.shape[1:]), GAP, np.uint8)
    return sheet(np.concatenate([images, spare]).reshape(-1, columns, *images.shape[1:]))


def encode(picture: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, kind, **options)
    return buffer.getvalue()


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def as_html(grid: Pixels) -> str:
    picture = sheet(grid)
    width = picture.width * max(1, 600 // picture.width)
    source = data_uri(encode(picture, "png"))
    return f'<img src="{source}" width="{width}" style="image-rendering: pixelated" alt="Samples">'
