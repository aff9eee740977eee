from . import datasets as datasets
from . import plot as plot
from .accessor import Accessor as Accessor
from .errors import InputError as InputError
from .evaluation.dg import dg as dg
from .evaluation.dsi import dsi as dsi
from .evaluation.sie import sie as sie
from .evaluation.summary import Evaluation as Evaluation
from .evaluation.summary import evaluate as evaluate
from .io.cells import from_table as from_table
from .io.opening import open_covariates as open_covariates
from .io.tables import read_samples as read_samples
from .model.collection import Models as Models
from .model.collection import load as load
from .model.model import Model as Model
from .pipeline.selectors import CorrelationSelector as CorrelationSelector
from .pipeline.selectors import StabilitySelector as StabilitySelector
from .reporting.latex import to_latex as to_latex
from .reporting.page import report as report
from .soh.result import Heterogeneity as Heterogeneity
from .stats.blocks import SpatialBlockKFold as SpatialBlockKFold
from .stats.strata import power_of_determinant as power_of_determinant
from .validation.result import CrossValidation as CrossValidation

__version__: str
