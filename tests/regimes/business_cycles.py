"""The data of Hamilton (1989) and Filardo (1994), as they ship with the tests of statsmodels."""

import ast
from importlib.resources import files

import pandas as pd

_DIRECTORY = files("statsmodels.tsa.regime_switching") / "tests"


def load_gnp_growth():
    """Parse the module, since importing it would register its pytest markers."""
    module = ast.parse((_DIRECTORY / "test_markov_autoregression.py").read_text())
    assignments = (node for node in module.body if isinstance(node, ast.Assign))
    (values,) = (node.value for node in assignments if ast.unparse(node.targets) == "rgnp")
    return pd.DataFrame({"growth": ast.literal_eval(values)})


def load_industrial_production():
    """Return its growth, with the previous month's growth of the leading indicator."""
    data = pd.read_csv(_DIRECTORY / "results/mar_filardo.csv")
    return pd.DataFrame({"growth": data.dlip, "leading": data.dmdlleading.shift()})[2:]
