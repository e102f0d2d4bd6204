"""The commands. Each imports its implementation when it runs, so that `--help` starts quickly."""

from typing import Any

import click

from caretrail.analyses.registry import ANALYSES, MAIN_ANALYSIS
from caretrail.analyses.seasonal.settings import READ_SETTINGS, SeasonalSettings
from caretrail.analyses.spec import AnalysisSpec
from caretrail.analyses.trajectories.prediction.settings import (
    REJECTED_DIAGNOSIS_SETTINGS,
    PredictionSettings,
)
from caretrail.analyses.trajectories.robustness.settings import RobustnessSettings
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.cli.options import SettingsCommand
from caretrail.config.settings import RunSettings
from caretrail.config.study_file import read_toml, resolve_settings
from caretrail.errors import InputError, raise_input_errors
from caretrail.refresh.settings import RefreshSettings
from caretrail.simulation.settings import SimulationSettings
from caretrail.storage.path import StoragePath
from caretrail.version import __version__

_DEMO_DIRECTORY = "caretrail-demo"


def _build_analysis_command(spec: AnalysisSpec) -> click.Command:
    def run_command(config: str | None, **overrides: Any) -> None:
        out = resolve_settings(spec.settings_class, spec.name, config, overrides).require_value("out")
        _print_summary(spec.load_function()(config=config, **overrides).summary(), out)

    argument = click.Argument([spec.input_names[0]], required=False)
    return SettingsCommand(
        spec.name, callback=run_command, help=spec.__doc__, params=[argument], settings=[spec.settings_class]
    )


class _CommandGroup(click.Group):
    """The commands of this module, and one for each registered analysis."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *ANALYSES])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in ANALYSES:
            return _build_analysis_command(ANALYSES[cmd_name])
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        """click treats EOFError as the user's Ctrl-D, and would print only "Aborted!"."""
        try:
            return super().invoke(ctx)
        except EOFError as error:
            raise OSError(f"A file is truncated: {error}") from error


@click.group(
    "caretrail",
    cls=_CommandGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__)
def root_command() -> None:
    """Find temporal patterns in patient registries."""


@root_command.command(
    cls=SettingsCommand, settings=[PredictionSettings], skip=("events", *REJECTED_DIAGNOSIS_SETTINGS)
)
@click.argument("result")
@click.argument("events", required=False)
def predict(result: str, config: str | None, **overrides: Any) -> None:
    """Give the clusters that histories match, and likely next diagnoses. For research, not for care.

    RESULT is the directory that `caretrail trajectories` wrote. EVENTS has the histories so far. For example:

    \b
        caretrail predict result --history 410,414 --stratum male
        caretrail predict result events.csv --patients patients.csv --out predicted
    """
    settings = resolve_settings(PredictionSettings, "predict", config, overrides)
    out = settings.require_value("out") if settings.events and not settings.history else settings.out
    from caretrail.analyses.trajectories.prediction import pipeline

    _print_summary(pipeline.predict(result, config=config, **overrides).summary(), out)


@root_command.command(
    cls=SettingsCommand,
    settings=[TrajectorySettings],
    skip=("events", "write_matrix", "review", *RobustnessSettings.model_fields),
)
@click.argument("result")
@click.argument("other")
def compare(result: str, other: str, config: str | None, **overrides: Any) -> None:
    """Say which findings of a result replicate in another registry.

    RESULT is the directory that `caretrail trajectories` wrote. OTHER is another such directory, or the other
    registry's events, which are then analysed with the method of RESULT. For example:

        caretrail compare result other/events.csv --patients other/patients.csv --out replication
    """
    out = resolve_settings(TrajectorySettings, "compare", config, overrides).out
    from caretrail.analyses.trajectories.replication import pipeline

    _print_summary(pipeline.compare(result, other, config=config, **overrides).summary(), out)


@root_command.command(
    cls=SettingsCommand,
    settings=[SeasonalSettings],
    skip=SeasonalSettings.model_fields.keys() - READ_SETTINGS,
)
@click.argument("result")
@click.argument("periods")
def classify(result: str, periods: str, config: str | None, **overrides: Any) -> None:
    """Classify new or forecast days by their weather, and print them as CSV.

    RESULT is the directory that `caretrail seasonal` wrote. PERIODS has dates and weather, and is read as
    the saved series was, unless options say otherwise. For example:

        caretrail classify result forecast.csv > classified.csv
    """
    settings = resolve_settings(SeasonalSettings, "seasonal", config, overrides)
    from caretrail.analyses.seasonal.result import SeasonalResult
    from caretrail.reporting.csv_files import format_csv_cell

    read_options = settings.model_dump(include=READ_SETTINGS, exclude_unset=True)
    frame = SeasonalResult.from_result(result).classify(periods, **read_options).round(3)
    rows = frame.astype(object).where(frame.notna(), None).to_numpy()
    click.echo("\n".join(",".join(map(format_csv_cell, row)) for row in [frame.columns, *rows]))


@root_command.command(context_settings={"ignore_unknown_options": True}, options_metavar="")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ANALYSIS] TABLE [OPTIONS]")
@click.pass_context
def check(context: click.Context, arguments: tuple[str, ...]) -> None:
    """Read the input, describe how it was interpreted, and run no analysis.

    It takes the table and the options of the ANALYSIS: trajectories, tracking, subphenotypes, seasonal or
    subtypes. By default that is each one that the study file has a section for, and else trajectories.
    It lists what would be left out, the size of the work, and all errors. For example:

    \b
        caretrail check events.csv --patients patients.csv
        caretrail check tracking --config study.toml
    """
    from caretrail.analyses.check import check

    if arguments and arguments[0] in ANALYSES:
        names = [arguments[0]]
        arguments = arguments[1:]
    else:
        study = _read_study_option(arguments)
        names = [name for name in ANALYSES if name in study] or [MAIN_ANALYSIS.name]
    errors = []
    for name in names:
        command = _build_analysis_command(ANALYSES[name])
        overrides = command.make_context(f"check {name}", list(arguments), context.parent).params
        heading = f"\n== {name} ==" if len(names) > 1 else ""
        try:
            click.echo(f"{heading}\n{check(analysis=name, **overrides)!r}")
        except InputError as error:
            errors += error.faults
    raise_input_errors(errors)


def _read_study_option(arguments: tuple[str, ...]) -> dict[str, Any]:
    """Read the study file that --config names among unparsed arguments, if any."""
    parser = click.Command(None, params=[click.Option(["--config"])], add_help_option=False)
    context = parser.make_context(
        "check", list(arguments), ignore_unknown_options=True, allow_extra_args=True
    )
    return read_toml(context.params["config"]) if context.params["config"] else {}


@root_command.command(
    cls=SettingsCommand, settings=[RefreshSettings, MAIN_ANALYSIS.settings_class], skip=("events",)
)
@click.argument("events", required=False)
def refresh(config: str | None, **overrides: Any) -> None:
    """Keep a study up to date: write a new version if its input or settings have changed.

    It runs the analyses that the study file has sections for, or else trajectories, unattended.
    The file LATEST names the newest complete version. For example:

        caretrail refresh events.csv --patients patients.csv --out versions --keep 12
    """
    from caretrail.refresh.pipeline import run_refresh

    outcome = run_refresh(config=config, **overrides)
    _print_summary(outcome.summary, outcome.folder)


@root_command.command(cls=SettingsCommand, settings=[RunSettings])
def demo(config: str | None, **overrides: Any) -> None:
    """Analyse simulated registries, and write a report (to caretrail-demo, without --out)."""
    from caretrail.demo import run_demo

    out = overrides.pop("out") or _DEMO_DIRECTORY  # never the study file's `out`, which holds a real result
    _print_summary(run_demo(out, config, **overrides), out)


@root_command.command(cls=SettingsCommand, settings=[SimulationSettings])
@click.option("--master", expose_value=False, help="Has no effect: simulating does not start Spark.")
def simulate(config: str | None, **overrides: Any) -> None:
    """Write a registry with planted patterns, of the --kind that an analysis takes."""
    from caretrail.simulation.registry import simulate

    registry = simulate(config=config, **overrides)
    click.echo(f"Wrote {registry.rows:,} rows to {registry.events}, and {registry.patients} beside them.")


def _print_summary(summary: str, out: str | None) -> None:
    click.echo(f"\n{summary}")
    if out:
        directory = StoragePath.from_path(out)
        click.echo(f"\nReport: {directory / 'report' / 'index.html'}\nTables: {directory / 'tables'}")
