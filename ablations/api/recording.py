"""`record`: the line that ends a user's script, and makes it a run of a sweep."""

import os
from typing import TYPE_CHECKING, Any

from ...core.store.study import Run
from ...core.user_code.scripts import ERRAND, Errand
from ..execute.progress import say
from ..tracking import script_start

if TYPE_CHECKING:
    from ...analysis.diagnosis import Diagnosis

_START = script_start.begin()


def record(**keywords: Any) -> "Diagnosis":
    """Measure a script's model, with the keywords of `diagnose`, and store and log the run.

    Settings are chosen on one half of the test images, and reported on the other. A script that
    left `load_data(...).hold_out(share)` out of its training says so with `val_fraction=share`.
    If no sweep started the script, the findings are printed, and nothing is stored.
    """
    # Imported late, so that the audit hook is there before anything else is read.
    from ...analysis.script_result import ScriptResult

    if ERRAND in os.environ:
        errand = Errand.model_validate_json(os.environ[ERRAND])
        full = errand.full or keywords.get("full", False)
        result = ScriptResult(keywords | {"study": errand.study, "full": full})
        result.store(Run(errand.result), Run(errand.result).config())
    elif _START:
        from ..tracking.recorded_script import record_under_agent

        result = record_under_agent(_START, keywords)
    else:
        result = ScriptResult(keywords)
    say(str(result.diagnosis))
    return result.diagnosis
