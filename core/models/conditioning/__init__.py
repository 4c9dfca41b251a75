"""One file for each conditioning method, whose name is the method's. This one imports no torch."""

import pkgutil

CONDITIONINGS = (*(m.name for m in pkgutil.iter_modules(__path__) if m.name != "base"), "none")
