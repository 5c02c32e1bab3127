"""Public data sets for the examples. Every call returns a new DataFrame.

All six come from R packages by way of the Rdatasets collection. Those packages are distributed
under the GNU General Public License, and the files here remain under their terms, which
``NOTICE.md`` in this directory states for each file.
"""

from importlib.resources import files

import pandas as pd

__all__ = ["doctor_visits", "earnings", "food_share", "medical_spending", "motorcycle", "sp500"]


def doctor_visits() -> pd.DataFrame:
    """Load counts of doctor visits before and after the German health reform of 1997.

    The response is the count ``numvisit``. ``reform`` marks interviews after the reform, ``badh``
    bad health, and ``loginc`` is log household income. ``educ1`` to ``educ3`` are the dummies of
    the schooling group ``educ``, and ``age1`` to ``age3`` those of ``agegrp``, which groups
    ``age``. The rows are roughly sorted by the response, so shuffle them before splitting.

    Source: ``mdvis`` in the R package COUNT (GPL). Credit: the German Socio-Economic Panel, in
    the subset made by Rabe-Hesketh and Skrondal.

    Returns
    -------
    pandas.DataFrame
        2,227 rows and 13 columns.
    """
    return _read_csv("doctor_visits")


def sp500() -> pd.DataFrame:
    """Load daily returns of the S&P 500 index from 1990 onward, in chronological order.

    The only column, ``ret``, is in percent. The first 2,527 rows cover 1990 to 1999, and the other
    253 form a test period.

    Source: ``SP500`` in the R package MASS (GPL). Credit: Venables and Ripley.

    Returns
    -------
    pandas.DataFrame
        2,780 rows and 1 column.
    """
    return _read_csv("sp500")


def medical_spending() -> pd.DataFrame:
    """Load annual medical spending per person.

    The response ``med`` is zero in 23% of the rows. ``lc``, ``idp``, ``lpi`` and ``fmde`` describe
    the insurance plan; ``physlim``, ``ndisease`` and ``health`` the person's health; ``linc``,
    ``lfam``, ``educdec``, ``age``, ``sex``, ``child`` and ``black`` the person and the household.
    Rows cluster in families, and ``lc`` correlates 0.91 with ``fmde``.

    Source: ``MedExp`` in the R package Ecdat (GPL). Credit: the RAND Health Insurance Experiment,
    as analysed by Deb and Trivedi (2002).

    Returns
    -------
    pandas.DataFrame
        5,574 rows and 15 columns.
    """
    return _read_csv("medical_spending")


def earnings() -> pd.DataFrame:
    """Load weekly wages of men in the United States in 1988.

    The response is ``wage``, in dollars. ``education`` and ``experience`` are in years;
    ``ethnicity``, ``smsa`` (living in a metropolitan area), ``region`` and ``parttime`` are text.

    Source: ``CPS1988`` in the R package AER (GPL). Credit: the Current Population Survey, as
    analysed by Bierens and Ginther (2001).

    Returns
    -------
    pandas.DataFrame
        28,155 rows and 7 columns.
    """
    return _read_csv("earnings")


def food_share() -> pd.DataFrame:
    """Load budget shares of British households.

    The response ``wfood`` is the share spent on food; ``wfuel``, ``wcloth``, ``walc``, ``wtrans``
    and ``wother`` are the other shares. The covariates are total expenditure ``totexp``,
    ``income``, the ``age`` of the head of the household and the number of ``children``.

    Source: ``BudgetUK`` in the R package Ecdat (GPL). Credit: Blundell, Duncan and Pendakur (1998).

    Returns
    -------
    pandas.DataFrame
        1,519 rows and 10 columns.
    """
    return _read_csv("food_share")


def motorcycle() -> pd.DataFrame:
    """Load measurements of head acceleration in a simulated motorcycle crash.

    The response ``accel`` is in g, and ``times`` in milliseconds after the impact. Both the mean
    and the variance change sharply with time.

    Source: ``mcycle`` in the R package MASS (GPL). Credit: Silverman (1985).

    Returns
    -------
    pandas.DataFrame
        133 rows and 2 columns.
    """
    return _read_csv("motorcycle")


def _read_csv(name: str) -> pd.DataFrame:
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
