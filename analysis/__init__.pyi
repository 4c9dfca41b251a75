from .compare.results import load_results as load_results
from .diagnosis import Diagnosis as Diagnosis
from .diagnosis import diagnose as diagnose
from .generation import generate as generate
from .trained_model import TrainedModel as TrainedModel
from .trained_model import load as load
