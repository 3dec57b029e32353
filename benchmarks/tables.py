"""Rewrite the tables in the docs from the JSON files in benchmarks/results.

> python benchmarks/tables.py

A table lies between ``<!-- benchmark: NAME -->`` and ``<!-- end -->``.
"""

import json
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
RESULTS_DIRECTORY = ROOT / "benchmarks" / "results"
TABLE_PATTERN = re.compile(r"<!-- benchmark: (\S+) -->\n.*?<!-- end -->", re.S)


def format_row(columns: dict[str, str], values: list[Any]) -> str:
    """Return a Markdown row. A list fills a pattern with several fields."""
    cells = []
    for pattern, value in zip(columns.values(), values, strict=True):
        fields = value if isinstance(value, list | tuple) else [value]
        cells.append("" if value is None else pattern.format(*fields))
    return f"| {' | '.join(cells)} |"


def format_table(name: str) -> str:
    """Return the table and the caption of the benchmark ``name``."""
    result = json.loads((RESULTS_DIRECTORY / f"{name}.json").read_text("utf-8"))
    columns = result["columns"]
    caption = f"Command: `python benchmarks/run.py CORPORA {name}`."
    if result["hardware"]:
        caption += f" Hardware: {result['hardware']}."
    return "\n".join(
        [
            f"<!-- benchmark: {name} -->",
            f"| {' | '.join(columns)} |",
            "|---" * len(columns) + "|",
            *(format_row(columns, values) for values in result["rows"]),
            f"\n{caption}",
            "<!-- end -->",
        ]
    )


def render_pages() -> dict[Path, str]:
    """Return the text of each page of the docs, with current tables."""
    paths = [*ROOT.glob("docs/*.md"), *ROOT.glob("recipes/*/README.md")]
    return {
        path: TABLE_PATTERN.sub(
            lambda match: format_table(match[1]), path.read_text("utf-8")
        )
        for path in paths
    }


if __name__ == "__main__":
    for page_path, text in render_pages().items():
        page_path.write_text(text, "utf-8")
