from .run_report import write_run_report as write_run_report
from .study_report import write_report as write_report
