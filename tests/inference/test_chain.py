"""`Chain` owns all the memory that its compiled loop accesses by address."""

import weakref

import numpy as np

import pymc_smoothmix as smx
from pymc_smoothmix.inference.mcmc.chain import Chain
from tests.cases import build_three_cluster_model


def test_chain_keeps_temporary_statistic_array_alive():
    references = []

    def select_statistics(by_sampler, acceptance):
        statistic = np.zeros(1)
        references.append(weakref.ref(statistic))
        return {"temporary": statistic}

    step = smx.NewtonSelection(model=build_three_cluster_model())
    chain = Chain(step.chain.samplers, select_statistics)
    assert references[0]() is not None
    assert chain.statistic_names == ["temporary"]
