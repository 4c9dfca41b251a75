from .claims.running import check_claims as check_claims
from .driver import SweepResult as SweepResult
from .driver import sweep as sweep
from .pulling import pull as pull
from .remeasuring import analyze as analyze
from .single import train as train
