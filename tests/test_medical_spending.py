"""Check LOO and mean spending of the two-part models on the medical data. `-s` prints them."""

import numpy as np
import pytest

import pymc_smoothmix as smx


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
def test_flexible_error_models_improve_loo_and_recover_mean_spending():
    data = smx.datasets.medical_spending()
    subsets = {
        "all": data,
        "children": data[data.child == "yes"],
        "adults": data[data.child == "no"],
    }
    elpd, ratios = {}, {}
    for errors, seed in [
        ("normal", 1),
        ("dirichlet_process", 1),
        ("dirichlet_process", 2),
        ("smooth_mixture", 1),
    ]:
        fit = smx.fit(
            smx.two_part("med ~ .", data, errors=errors), random_seed=seed, progressbar=False
        )
        predicted_means = {name: fit.predict(rows).mean().mean() for name, rows in subsets.items()}
        elpd[errors] = fit.loo().elpd
        ratios[errors, seed] = np.array(
            [predicted_means[name] / rows.med.mean() for name, rows in subsets.items()]
        )
        print(f"\n{errors}: {fit.convergence}; elpd {elpd[errors]:.1f};", predicted_means)
    assert elpd["dirichlet_process"] > elpd["normal"]
    assert abs(ratios["dirichlet_process", 1][0] - 1) < 0.1
    np.testing.assert_allclose(
        ratios["dirichlet_process", 1], ratios["dirichlet_process", 2], rtol=0.01
    )
    assert (abs(ratios["smooth_mixture", 1] - 1) < 0.1).all()
