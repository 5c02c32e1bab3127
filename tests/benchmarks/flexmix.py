"""Time our posterior and the flexmix estimate of three Poisson components on the doctor visits.

python -m tests.benchmarks.flexmix

Requires R with flexmix (Debian: `r-cran-flexmix`). Both models have all terms in the gate.
"""

import subprocess

import pymc_smoothmix as smx
from tests.benchmarks.speed import TERMS, build_doctor_visits_model
from tests.benchmarks.timing import configure_benchmark, measure_cpu_time

R_PROGRAM = f"""
suppressMessages(library(flexmix))
visits <- read.csv(file("stdin"))
for (seed in 1:3) {{
  set.seed(seed)
  seconds <- system.time(fit <- stepFlexmix(
    numvisit ~ {TERMS}, data = visits, k = 3, nrep = 3, verbose = FALSE,
    model = FLXMRglm(family = "poisson"), concomitant = FLXPmultinom(~ {TERMS}),
    control = list(tolerance = 1e-8, iter.max = 5000, minprior = 0)
  ))
  cat(sprintf("flexmix: %.1f s, log-likelihood %.1f\\n", sum(seconds[1:2]), logLik(fit)))
}}
"""


@configure_benchmark()
def main():
    for select in (False, True):
        model = build_doctor_visits_model("poisson", 3, select)
        smx.NewtonSelection(model=model)  # loads the compiled kernels
        for seed in range(1, 4):
            fit, seconds = measure_cpu_time(
                smx.fit, model, cores=1, progressbar=False, random_seed=seed
            )
            print(f"smx.fit, select={select}: {seconds:.1f} s, {fit.verdict}", flush=True)
    csv_text = smx.datasets.doctor_visits().to_csv()
    subprocess.run(["Rscript", "-e", R_PROGRAM], input=csv_text, text=True, check=True)


if __name__ == "__main__":
    main()
