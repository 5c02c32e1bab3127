"""Run notebooks from `models/`, and write their main figures to this directory.

Usage: python docs/gallery/render.py [NAME ...]. Without names it runs every notebook.
"""

import contextlib
import runpy
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

GALLERY_DIRECTORY = Path(__file__).resolve().parent
NOTEBOOK_DIRECTORY = GALLERY_DIRECTORY.parents[1] / "models"
PALETTE_SIZE = 128  # An indexed PNG has about a third of the size of a true-colour one.


def render_figure(name):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory), plt.rc_context():
        runpy.run_path(str(NOTEBOOK_DIRECTORY / f"{name}.py"))
        plt.close("all")
        with Image.open(f"{name}.png") as image:
            indexed = image.convert("RGB").quantize(PALETTE_SIZE, Image.Quantize.MAXCOVERAGE)
        indexed.save(GALLERY_DIRECTORY / f"{name}.png", optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    for name in sys.argv[1:] or sorted(path.stem for path in NOTEBOOK_DIRECTORY.glob("*.py")):
        print(f"Running {name}", flush=True)
        render_figure(name)
