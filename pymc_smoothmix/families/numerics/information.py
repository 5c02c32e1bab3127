"""The Fisher information of one observation, on the link scale."""

import numpy as np
import pytensor.tensor as pt

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.codegen.family_kernels import (
    compile_parameter_kernel,
    compute_response_fields,
)
from pymc_smoothmix.families.numerics.quadrature import create_integrator
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.kernels.linalg.tiles import EXPECTED_INFORMATION
from pymc_smoothmix.kernels.predictive.density import apply_family_kernel


def compute_fisher_information(family: FamilySpec, eta: Floats) -> Floats:
    """Return E[−∂²log f/∂η_j²] (parameter,) at the linear predictors and data `eta` (field,).

    Where the family has no closed form, the squared score is averaged over y by quadrature.
    """
    y, mass = np.array([0.5]), np.array([1.0])  # a placeholder: closed forms do not depend on y
    if any(form is None for form in family.build_closed_form_information(*map(pt.constant, eta))):
        y, mass = create_integrator(family, eta[:, None]).compute_nodes()
        y, mass = y[mass > 1e-100], mass[mass > 1e-100] / mass.sum()
    parameter_count = len(family.parameters)
    response = compute_response_fields(family, *eta[parameter_count:], y)
    inputs = np.vstack([np.repeat(eta[:parameter_count, None], len(y), axis=1), response])
    kernels = (compile_parameter_kernel(family, index) for index in range(parameter_count))
    outputs = (apply_family_kernel(kernel, inputs, EXPECTED_INFORMATION + 1) for kernel in kernels)
    return np.array([fields[EXPECTED_INFORMATION] @ mass for fields in outputs])
