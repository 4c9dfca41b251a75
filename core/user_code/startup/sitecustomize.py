"""Python runs this first in every child process of a user's code, as its folder is on the path."""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

if importlib.util.find_spec("condlab"):  # the child may be another Python
    from condlab.core.user_code import audit

    audit.follow()
    if "CONDLAB_PROGRAMS" in os.environ:
        from condlab.core.user_code.importing import inherit_programs

        inherit_programs()

# This file hides any other of its name, which is therefore run from here.
sys.path[:] = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
hidden = importlib.machinery.PathFinder.find_spec(__name__)
if hidden and hidden.loader:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
