"""The manual's table of kernels."""

import pathlib
from typing import Any

from results import Result

BEGIN, END = "<!-- kernels: begin -->\n", "<!-- kernels: end -->\n"
SETTINGS = ["Where", "User", "Paranoid", "Yama"]
MEASURED = ["Clock", "`--wall`", "`-p`", "`-p --wall`", "`-a`"]
Row = dict[str, Any]


def merge(rows: list[Row], column: str, deciding: list[str]) -> list[Row]:
    """Joins the rows that agree in all other columns that decide."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(str(row[key]) for key in deciding if key != column), []).append(row)
    return [{**group[0], column: ", ".join(sorted(row[column] for row in group)),
             "Cases": [sum(counts) for counts in zip(*(row["Cases"] for row in group))]} for group in groups.values()]


def markdown(columns: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [columns, ["---"] * len(columns), *rows])


def rows_of_settings(results: list[Result]) -> list[list[str]]:
    rows = [{**dict.fromkeys(MEASURED, "**no result**"), "Cases": [0, 0], **result["setting"], **result["cells"]}
            for result in results if "setting" in result]
    for column in reversed(SETTINGS):
        rows = merge(rows, column, SETTINGS + MEASURED)
    return [[*(row[key] for key in SETTINGS + MEASURED), "{} of {}".format(*row["Cases"])] for row in rows]


def render(measured: dict[str, list[Result]]) -> str:
    """Kernels share a table if all their results are the same."""
    tables: dict[str, list[str]] = {}
    groups: dict[str, dict[str, str]] = {}
    for version, results in measured.items():
        if rows := rows_of_settings(results):
            tables.setdefault(markdown([*SETTINGS, *MEASURED, "Cases passed"], rows), []).append(version)
        for result in results:
            if "group" in result:
                skipped = f", {result['skipped']} skipped" if result["skipped"] else ""
                groups.setdefault(result["group"], {})[version] = f"{result['passed']} of {result['run']}{skipped}"
    parts = [f"Linux {', '.join(versions)}:\n\n{table}" for table, versions in tables.items()]
    if groups:
        parts.append(markdown(["Further checks passed", *(f"Linux {version}" for version in measured)],
                              [[group, *(cells.get(version, "not run") for version in measured)] for group, cells in groups.items()]))
    return "\n".join(parts)


def write(page: pathlib.Path, measured: dict[str, list[Result]]) -> None:
    before, rest = page.read_text().split(BEGIN)
    page.write_text(f"{before}{BEGIN}\n{render(measured)}\n{END}{rest.split(END)[1]}")
