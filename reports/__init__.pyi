from .run import write_run_report as write_run_report
from .study import write_report as write_report
