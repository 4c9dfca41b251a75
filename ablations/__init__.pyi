from .api.one_run import train as train
from .api.recording import record as record
from .api.remeasuring import analyze as analyze
from .api.sweep_result import SweepResult as SweepResult
from .api.sweeping import sweep as sweep
from .claims.running import check_claims as check_claims
from .tracking.pulling import pull as pull
