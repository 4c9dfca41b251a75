"""With this folder on PYTHONPATH, every process takes `fake_cuda.py` for condlab's CUDA calls."""

import sys
from importlib.util import spec_from_file_location
from pathlib import Path


class Finder:
    @staticmethod
    def find_spec(name, *_):
        if name == "condlab.core.training.cuda":
            return spec_from_file_location(name, Path(__file__).with_name("fake_cuda.py"))


sys.meta_path.insert(0, Finder)
