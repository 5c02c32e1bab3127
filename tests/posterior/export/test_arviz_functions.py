"""ArviZ's summaries and plots accept the tree of every kind of model, without arguments."""

import io

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

import pymc_smoothmix as smx
from tests.cases import sample_fit
from tests.posterior.export.export_cases import DATA, MODELS, get_report

pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")

FUNCTIONS = [
    "summary",
    "psense_summary",
    *(f"plot_{name}" for name in ("trace", "rank", "forest", "ppc_dist", "loo_pit")),
    *(f"plot_{name}" for name in ("prior_posterior", "psense_dist")),
]
UNDEFINED = {
    "survey": {"psense_summary", "plot_psense_dist", "plot_loo_pit"},
    "lags": {"plot_loo_pit"},
    "autoregressive": {"plot_loo_pit"},
}


@pytest.fixture(autouse=True)
def _close_figures():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("case", "function"),
    [
        pytest.param(case, function, marks=[] if case == "panel" else pytest.mark.slow)
        for case in MODELS
        for function in FUNCTIONS
        if function not in UNDEFINED.get(case, ())
    ],
)
def test_function_needs_no_arguments(case, function):
    result = getattr(az, function)(get_report(case))
    if function.endswith("summary"):
        assert list(result.index) == list(get_report(case)["posterior"])
        assert np.isfinite(result["mean" if function == "summary" else "prior"].astype(float)).all()
    else:
        assert any(axes.lines or axes.collections for axes in result.viz["figure"].item().axes)


def test_names_are_not_read_as_paths_or_mathtext():
    frame = DATA.rename(columns={"x": r"$\a / $", "y": r"$\b$/h"})
    report = sample_fit(smx.smooth_mixture(r"`$\b$/h` ~ `$\a / $`", frame), 100).to_arviz()
    for plot, label in ((az.plot_forest, r"\a ÷"), (az.plot_ppc_dist, r"\b")):
        figure = plot(report).viz["figure"].item()
        figure.savefig(io.BytesIO())  # which raises on invalid mathtext
        assert any(label in text.get_text() for text in figure.findobj(Text))
