"""The code in the README, the manual and the notebooks runs, and prints what the pages show."""

import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

from pymc_smoothmix.api import sampling
from tests import manual
from tests.cases import mark_slow_except

ROOT = Path(__file__).parent.parent
MAX_FIGURE_BYTES = 60_000


def extract_python_code(page):
    examples = manual.parse_examples(ROOT / page)
    assert examples
    return "\n".join(example.code for example in examples)


PAGES = [
    path.relative_to(ROOT).as_posix()
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if "```python" in path.read_text(encoding="utf-8")
]
FAST_PAGES = (f"docs/{name}.md" for name in ("data", "model", "families", "sampling", "geweke"))


@pytest.mark.parametrize("page", mark_slow_except(PAGES, *FAST_PAGES))
def test_manual_page_prints_committed_outputs(page):
    stale_examples = manual.run_page(ROOT / page)
    assert not stale_examples, (
        f"Run `python -m tests.manual {page}`.\n{manual.format_differences(stale_examples)}"
    )


@pytest.mark.parametrize("page", PAGES)
def test_prose_quotes_committed_outputs(page):
    for example in manual.parse_examples(ROOT / page):
        assert not manual.find_misquoted_numbers(example), example.output


def test_committed_figures_are_drawn_by_examples_and_small():
    examples = [example for page in PAGES for example in manual.parse_examples(ROOT / page)]
    paths = {example.figure_path for example in examples} - {None}
    assert paths == set((ROOT / "docs" / "figures").iterdir())
    assert max(path.stat().st_size for path in paths) < MAX_FIGURE_BYTES


@pytest.mark.parametrize(
    ("actual", "is_match"),
    [
        ("mean\nbadh   1.04  -0.00\nfor row 3, ok\n", True),
        ("mean\nbadh 1.20 0.01\nfor x, ok\n", False),
        ("mean\nbadh -1.00 0.01\nfor x, ok\n", False),
        ("median\nbadh 1.00 0.01\nfor x, ok\n", False),
        ("mean\nbadh 1.00 NaN\nfor x, ok\n", False),
        ("mean\nbadh 1.00 0.01\nfor x, ok\nWarning, ok\n", False),
    ],
)
def test_output_comparison_allows_only_monte_carlo_error(actual, is_match):
    assert manual.match_output("mean\nbadh 1.00 0.01\nfor ..., ok\n", actual) == is_match


def test_stale_output_is_rewritten_and_stale_prose_is_reported(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\n-1 / 8\n```\n\n```text\n0.25\n```\n\nIt is −0.125, not 0.25.\n")
    assert [output for _, output in manual.run_page(page)] == ["-0.125\n"]
    manual.update_page(page)
    assert not manual.run_page(page)
    assert manual.find_misquoted_numbers(*manual.parse_examples(page)) == ["0.25"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning", "ignore:Estimated shape")
@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "models").glob("*.py")))
def test_notebook_runs_with_few_draws(name, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    for constant in ("DEFAULT_DRAWS", "MAX_DRAWS"):
        monkeypatch.setattr(sampling, constant, 100)
    runpy.run_path(str(ROOT / "models" / f"{name}.py"))
    plt.close("all")
    assert re.search("elpd|mcse", capsys.readouterr().out)
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000
