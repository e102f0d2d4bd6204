"""The content of a report, and the one function that writes it."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from caretrail.reporting.csv_files import write_csv
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.file_rows import FileColumn
from caretrail.reporting.page_content import PageContent
from caretrail.reporting.released_figure import ReleasedFigure
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.workbook import write_workbook
from caretrail.storage.path import StoragePath
from caretrail.version import __version__


class Overview(NamedTuple):
    """A page's first screen, in sentences: who was studied and when, and what was found."""

    cohort: str
    exclusions: str
    findings: Sequence[str]
    null_run: str


@dataclass(frozen=True)
class Report:
    """One analysis's part of `report/`.

    Apart from `settings`, it accepts only text, booleans, None, released tables and figures, and lists,
    tuples and dictionaries of those. So no template can reach an exact count or a result.

    Attributes
    ----------
    template
        Path of a Jinja template within the package. It extends the default, which shows the figures.
    values
        The template's variables, which are escaped unless they are `Markup`. It also gets `settings`,
        `tables`, `figures`, and the functions `render_table` and `render_figure` of `PageContent`.
    datasets
        What the page's script gets from `getDataset(name)`, most important first. A table becomes a list of
        rows of text.
    figures
        Each is saved as `figures/<name>.svg`.
    tables
        Each is saved as `<name>.csv`, and as a sheet of `tables.xlsx`.
    """

    settings: Mapping[str, Any]
    overview: Overview
    template: str = "reporting/assets/page.html"
    values: Mapping[str, object] = field(default_factory=dict)
    datasets: Mapping[str, object] = field(default_factory=dict)
    figures: Mapping[str, ReleasedFigure] = field(default_factory=dict)
    tables: Mapping[str, ReleasedTable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("overview", "values", "datasets"):
            _check_released(name, getattr(self, name))
        for contents, expected_type in ((self.figures, ReleasedFigure), (self.tables, ReleasedTable)):
            for name, content in contents.items():
                if not isinstance(content, expected_type):
                    raise TypeError(f"{name} is not a {expected_type.__name__}.")


def _check_released(path: str, value: object) -> None:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_released(f"{path}[{key!r}]", item)
    elif not isinstance(value, str | bool | ReleasedTable | None):
        raise TypeError(f"{path} has type {type(value).__name__}. A report accepts only released values.")


def write_report(report: Report, title: str, directory: StoragePath, pages: Mapping[str, str | None]) -> None:
    """Write the page, figures and tables. `pages` has each analysis's link by title, None for this one."""
    with ThreadPoolExecutor(1) as pool:  # Arrow and zlib release the GIL
        tables_written = pool.submit(_write_tables, report.tables, directory)
        for name, svg in report.figures.items():
            (directory / "figures" / f"{name}.svg").write_text(svg)
        html, data_files = _render_page(report, title, pages)
        (directory / "index.html").write_text(html)
        for file_name, script in data_files.items():
            (directory / "data" / file_name).write_text(script)
        tables_written.result()


def _write_tables(tables: Mapping[str, ReleasedTable], directory: StoragePath) -> None:
    encoded = {
        name: [FileColumn.from_table(table, column) for column in table.kinds]
        for name, table in tables.items()
    }
    for name, columns in encoded.items():
        write_csv(directory / f"{name}.csv", columns)
    if encoded:
        write_workbook(directory / "tables.xlsx", encoded)


def extract_methods(report: Report) -> str:
    """Return the paragraphs of the page's Methods section as plain text, without its notes."""
    section = re.search(r'<section id="methods">(.*?)</section>', _render_page(report, "", {})[0], re.DOTALL)
    paragraphs = re.findall(r"<p>(.*?)</p>", section[1] if section else "", re.DOTALL)
    return "\n\n".join(Markup(paragraph).striptags() for paragraph in paragraphs)


def _render_page(report: Report, title: str, pages: Mapping[str, str | None]) -> tuple[str, dict[str, str]]:
    """Return the HTML, and the scripts for `data/` by file name."""
    environment = _create_environment()
    content = PageContent(report.figures, report.datasets, environment)
    environment.globals.update(
        title=title,
        pages=pages,
        version=__version__,
        settings=report.settings,
        policy=DisclosurePolicy(report.settings["small_count"]),
        overview=report.overview,
        tables=report.tables,
        figures=report.figures,
        section_links={},
        render_table=content.render_table,
        render_figure=content.render_figure,
        store_datasets=content.store_datasets,
    )
    return environment.get_template(report.template).render(report.values), content.data_files


def _create_environment() -> Environment:
    loader = PackageLoader("caretrail", "")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.filters["grouped"] = lambda number: f"{number:,.10g}"
    environment.globals["zip"] = zip
    environment.globals["asset"] = lambda name: Markup(loader.get_source(environment, name)[0])
    return environment
