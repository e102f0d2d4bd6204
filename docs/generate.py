"""Rewrite the parts of the docs that follow from declarations: `python docs/generate.py`."""

from itertools import chain
from pathlib import Path

from caretrail.analyses.registry import ANALYSES
from caretrail.analyses.subphenotypes.rules import Rule
from caretrail.analyses.trajectories.prediction.settings import PredictionSettings
from caretrail.cli.options import format_default, get_metavar, iter_setting_groups
from caretrail.refresh.result import ChangeResult
from caretrail.refresh.settings import RefreshSettings
from caretrail.simulation.settings import SimulationSettings

FURTHER_SETTINGS = {"trajectories": [PredictionSettings], "subphenotypes": [Rule]}
COMMAND_NAMES = {"prediction": "predict", "replication": "compare"}
MARK = "<!-- Everything below is written by docs/generate.py. -->\n"


def _format_row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|").replace("<", "&lt;") for cell in cells) + " |"


def _iter_settings_lines():
    settings_classes = []
    for name, spec in ANALYSES.items():
        settings_classes += [spec.settings_class, *FURTHER_SETTINGS.get(name, ())]
    settings_classes.append(RefreshSettings)
    groups = dict(chain.from_iterable(map(iter_setting_groups, settings_classes)))
    shared = {
        title: groups.pop(title)
        for title in ("Events", "Follow-up", "Dates", "Codes", "Missing values", "Tables", "Running")
    }
    for title, fields in [*groups.items(), *shared.items(), *iter_setting_groups(SimulationSettings)]:
        yield from [
            "",
            f"## {title}",
            "",
            _format_row("Setting", "Value", "Default", "Meaning"),
            "|---" * 4 + "|",
        ]
        for name, field in fields.items():
            metavar = get_metavar(field).replace("|", ", ") or "switch"
            yield _format_row(f"`{name}`", metavar, format_default(field), field.description)


def _format_type(data_type):
    names = {"string": "text", "int64": "integer", "double": "real", "bool": "boolean", "date32[day]": "date"}
    return names.get(str(data_type)) or f"list of {_format_type(data_type.value_type)}"


def _iter_table_lines():
    schemas = {}
    for name, spec in ANALYSES.items():
        schemas[name] = spec.load_result_class().schemas
        for result_class in spec.load_derived_result_classes():
            schemas[COMMAND_NAMES[result_class.analysis]] = result_class.schemas
    schemas["refresh"] = ChangeResult.schemas
    for analysis, declared in schemas.items():
        yield from ["", f"## Tables of {analysis}"]
        for table in declared:
            yield from ["", f"### `{table.name}`", "", table.description, ""]
            yield from [_format_row("Column", "Type", "Meaning"), "|---" * 3 + "|"]
            yield from (
                _format_row(f"`{column.name}`", _format_type(column.data_type), column.description)
                for column in table.columns
            )


def iter_pages():
    """Yield each page's path and its expected text."""
    for name, lines in (("settings.md", _iter_settings_lines()), ("output.md", _iter_table_lines())):
        path = Path(__file__).with_name(name)
        yield path, path.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    for path, text in iter_pages():
        path.write_text(text)
