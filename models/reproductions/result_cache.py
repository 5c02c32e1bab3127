"""A disk cache for the results of long runs, so that an interrupted run can resume."""

import argparse
import json
import logging
import os
import warnings
from pathlib import Path

import pandas as pd

import pymc_smoothmix as smx


def get_cpu_time():
    """Return the user and system seconds of this process and its finished children."""
    return sum(os.times()[:4])


class ResultCache:
    """Cache results as JSON files, in one subdirectory for each chain count and draw count.

    `sampling_options` holds the options that are passed to every fit. `draw_counts` are the chain
    lengths to try in turn: `draws`, and then four times as many, up to `max_draws`.
    """

    def __init__(self, output_directory, max_draws=0, **sampling_options):
        self.draw_counts = [sampling_options["draws"]]
        while 4 * self.draw_counts[-1] <= max_draws:
            self.draw_counts.append(4 * self.draw_counts[-1])
        self.directory = Path(output_directory) / "{chains}x{draws}".format(**sampling_options)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.sampling_options = sampling_options | {"random_seed": 1, "progressbar": False}

    def get_or_compute(self, name, compute, *arguments):
        """Return the cached dict `compute(*arguments)`, with its CPU time under "seconds"."""
        path = self.directory / f"{name}.json"
        if not path.exists():
            start = get_cpu_time()
            with warnings.catch_warnings(action="ignore", category=smx.ConvergenceWarning):
                record = compute(*arguments)
            record["seconds"] = get_cpu_time() - start
            temporary_path = path.with_suffix(".part")
            temporary_path.write_text(json.dumps(record, default=lambda array: array.tolist()))
            temporary_path.replace(path)
            print(f"{name}: {record['seconds']:.0f} s", flush=True)
        return json.loads(path.read_text())


def parse_command_line(description, chains=4, draws=1000, **path_arguments):
    """Return the `ResultCache` for the command-line options, followed by the parsed paths.

    `path_arguments` maps the name of each positional argument to its help text.
    """
    parser = argparse.ArgumentParser(description=description)
    for name, help_text in path_arguments.items():
        parser.add_argument(name, type=Path, help=help_text)
    parser.add_argument(
        "--output-directory",
        default="build/reproductions",
        help="output directory for results and figures",
    )
    parser.add_argument("--chains", type=int, default=chains)
    parser.add_argument("--draws", type=int, default=draws, help="draws per chain")
    parser.add_argument("--max-draws", type=int, default=0, help="for scores that need more draws")
    parser.add_argument("--cores", type=int)
    options = vars(parser.parse_args())
    logging.getLogger("pymc").setLevel(logging.WARNING)
    path_values = [options.pop(name) for name in path_arguments]
    return ResultCache(**options), *path_values


def print_table(title, estimates, published=None, digits=1):
    """Print `estimates`, each followed by its `published` value in parentheses if there is one."""

    def format_values(table, template):
        return table.map(lambda value: "" if pd.isna(value) else template.format(value, digits))

    table = format_values(estimates, "{:.{}f}")
    if published is not None:
        table += format_values(published.reindex_like(estimates), " ({:.{}f})")
    print(f"\n{title}\n{table.to_string()}")
