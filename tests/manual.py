"""Execute the manual's Markdown pages, and check or rewrite their outputs and figures.

    python -m tests.manual docs/tutorial.md           # rewrite stale outputs, and all figures
    python -m tests.manual --seed 2 docs/tutorial.md  # only check, with other random draws

A page's `python` blocks run in one namespace. A `text` block directly after one holds its output:
what it passes to `print` and, as in a notebook, the value of its last expression. An image in
`figures/` before the next block holds the figure that it draws.

Seeded draws differ between CPUs, so outputs need equal words but only close numbers; `--seed` shows
whether they are close enough. A line `<!-- tolerance: 0.5 -->` before an output sets its absolute
tolerance. As in doctest, `...` in an output matches any text within a line. Each decimal number
in the paragraph after an output must be a number of that output, possibly rounded.
"""

import argparse
import ast
import functools
import io
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image

RELATIVE_TOLERANCE = 0.05
LAST_DIGIT_TOLERANCE = 3
FIGURE_STYLE = {"figure.figsize": (7, 3.8), "figure.constrained_layout.use": True}
PANDAS_OPTIONS = ("display.width", 100, "display.max_columns", 20)

NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"
EXAMPLE_PATTERN = re.compile(
    r"```python\n(?P<code>.*?)```\n"
    r"(?:\n(?:<!-- tolerance: (?P<tolerance>\S+) -->\n)?```text\n(?P<output>.*?)```\n)?"
    r"(?P<prose>.*?)(?=```python\n|\Z)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Example:
    """One `python` block, with the committed output, figure path and prose that follow it."""

    code: str
    output: str | None
    output_span: tuple[int, int]
    tolerance: float
    figure_path: Path | None
    prose: str


def parse_examples(page: Path) -> list[Example]:
    examples = []
    for match in EXAMPLE_PATTERN.finditer(page.read_text(encoding="utf-8")):
        image = re.search(r"\]\(((?:docs/)?figures/\w+\.png)\)", match["prose"])
        examples.append(
            Example(
                code=match["code"],
                output=match["output"],
                output_span=match.span("output"),
                tolerance=float(match["tolerance"] or 0),
                figure_path=page.parent / image[1] if image else None,
                prose=match["prose"],
            )
        )
    return examples


def run_code(code: str, namespace: dict) -> str:
    """Execute `code`, and return what it prints, followed by the value of a final expression."""
    module = ast.parse(code)
    last_statement = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    output = io.StringIO()
    # Redirecting `sys.stdout` would also capture the samplers' progress bars.
    namespace["print"] = functools.partial(print, file=output)
    exec(compile(module, "<manual>", "exec"), namespace)
    if last_statement:
        expression = compile(ast.Expression(last_statement.value), "<manual>", "eval")
        value = eval(expression, namespace)
        if value is not None and not isinstance(value, matplotlib.artist.Artist):
            print(repr(value), file=output)
    return "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())


def parse_number(text: str) -> float:
    return float(text.replace(",", ""))


def get_last_digit_unit(text: str) -> float:
    """Return the place value of the last decimal digit of `text`, or 0 for an integer."""
    decimals = re.search(r"\.(\d+)$", text)
    return 10.0 ** -len(decimals[1]) if decimals else 0.0


def is_close(expected: str, actual: str, tolerance: float) -> bool:
    # pandas omits trailing zeros, so the number with more digits has the printed precision.
    unit = min(filter(None, map(get_last_digit_unit, (expected, actual))), default=0)
    bound = max(tolerance, LAST_DIGIT_TOLERANCE * unit)
    bound += RELATIVE_TOLERANCE * abs(parse_number(expected))
    return abs(parse_number(expected) - parse_number(actual)) <= bound + 1e-12


def match_output(expected: str, actual: str, tolerance: float = 0) -> bool:
    """Return whether the outputs have the same lines and words, and close numbers."""
    pattern, expected_numbers = "", []
    for token in re.findall(rf"\.\.\.|{NUMBER}|[^ ]", expected):
        if re.fullmatch(NUMBER, token):
            expected_numbers.append(token)
            pattern += rf" *((?>{NUMBER}))"
        else:
            pattern += ".*" if token == "..." else f" *{re.escape(token)}"
    match = re.fullmatch(pattern, actual)
    return bool(match) and all(
        is_close(*pair, tolerance) for pair in zip(expected_numbers, match.groups(), strict=True)
    )


def find_misquoted_numbers(example: Example) -> list[str]:
    """Return the decimal numbers in the paragraph after the output that are not in that output."""
    paragraphs = [text for text in example.prose.strip().split("\n\n") if not text.startswith("![")]
    if example.output is None or not paragraphs:
        return []
    printed_numbers = [parse_number(text) for text in re.findall(NUMBER, example.output)]
    paragraph = re.sub(r"`[^`]*`", "", paragraphs[0]).replace("−", "-")
    return [
        text
        for text in re.findall(NUMBER, paragraph)
        if (unit := get_last_digit_unit(text))
        and not any(abs(parse_number(text) - value) <= 0.501 * unit for value in printed_numbers)
    ]


def save_figure(path: Path) -> None:
    """Save the current figure with a palette of 128 colours, which makes the file far smaller."""
    buffer = io.BytesIO()
    plt.gcf().savefig(buffer, dpi=100, format="png")
    path.parent.mkdir(exist_ok=True)
    image = Image.open(buffer).convert("RGB")
    image.quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)


def run_page(page: Path, seed: int = 1, save_figures: bool = False) -> list[tuple[Example, str]]:
    """Execute `page` with `seed` for `random_seed=1`. Return each stale example and its output."""
    matplotlib.use("agg")
    namespace, stale_examples = {}, []
    with plt.rc_context(FIGURE_STYLE), pd.option_context(*PANDAS_OPTIONS):
        for example in parse_examples(page):
            code = re.sub(r"random_seed=1\b", f"random_seed={seed}", example.code)
            output = run_code(code, namespace)
            if example.output is not None and not match_output(
                example.output, output, example.tolerance
            ):
                stale_examples.append((example, output))
            if example.figure_path:
                assert plt.get_fignums(), f"The code before {example.figure_path} draws no figure."
                if save_figures:
                    save_figure(example.figure_path)
            plt.close("all")
    return stale_examples


def format_differences(stale_examples: list[tuple[Example, str]]) -> str:
    return "\n".join(
        f"Committed:\n{example.output}Actual:\n{output}" for example, output in stale_examples
    )


def update_page(page: Path) -> None:
    """Rewrite the figures and the stale outputs. Close outputs stay, so that prose stays valid."""
    stale_examples = run_page(page, save_figures=True)
    text = page.read_text(encoding="utf-8")
    for example, output in reversed(stale_examples):
        start, end = example.output_span
        text = text[:start] + output + text[end:]
    page.write_text(text, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--seed", type=int, help="check with this random_seed, and write nothing")
    arguments = parser.parse_args()
    exit_code = 0
    for page in arguments.pages:
        if arguments.seed is None:
            update_page(page)
        elif stale_examples := run_page(page, arguments.seed):
            print(f"{page} is stale.\n{format_differences(stale_examples)}", flush=True)
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
