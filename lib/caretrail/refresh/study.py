"""The analyses of a refresh, each with its settings and input tables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from caretrail.analyses.context import Inputs, select_paths
from caretrail.analyses.registry import ANALYSES, MAIN_ANALYSIS
from caretrail.analyses.spec import AnalysisSpec
from caretrail.config.settings import RunSettings
from caretrail.config.study_file import read_toml, resolve_settings
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.refresh.settings import RefreshSettings
from caretrail.storage.path import PathLike, StoragePath


class Job(NamedTuple):
    """`frames` has an entry for each input of the analysis, which is None unless that input is a frame."""

    spec: AnalysisSpec
    settings: RunSettings
    frames: Inputs


def plan_study(
    inputs: Inputs, config: PathLike | None, overrides: Mapping[str, Any]
) -> tuple[RefreshSettings, list[Job]]:
    """Resolve the settings of the refresh and of each of its analyses.

    `inputs` and `overrides` are for the main analysis. The others share the `RunSettings` among `overrides`,
    and the `inputs` that the study file does not give them.
    """
    refresh_overrides = {name: overrides.get(name) for name in RefreshSettings.model_fields}
    refresh = resolve_settings(RefreshSettings, "refresh", config, refresh_overrides)
    out = refresh.require_value("out")
    study = read_toml(config) if config else {}
    specs = [spec for name, spec in ANALYSES.items() if name in (refresh.analyses or study)] or [
        MAIN_ANALYSIS
    ]
    main_overrides = {
        name: value
        for name, value in overrides.items()
        if value is not None and name not in refresh_overrides
    }
    run_overrides = {
        name: value for name, value in main_overrides.items() if name in RunSettings.model_fields
    }
    if MAIN_ANALYSIS not in specs and (unused_names := main_overrides.keys() - run_overrides.keys()):
        raise InputError(
            f"{min(unused_names)} is for {MAIN_ANALYSIS.name}, which this refresh does not run. "
            "Set it in the study file."
        )
    if misplaced_names := (study.keys() & refresh_overrides.keys()) - {"out"}:
        raise InputError(f"In {config}, {min(misplaced_names)} belongs under [refresh].")

    jobs = []
    errors = []
    used_inputs: set[str] = set()
    for spec in specs:
        is_main = spec is MAIN_ANALYSIS
        shared_names = spec.list_shared_inputs(() if is_main else {*study, *study.get(spec.name, {})})
        used_inputs.update(shared_names)
        tables = dict.fromkeys(spec.input_names) | {name: inputs.get(name) for name in shared_names}
        paths = select_paths(tables)
        job_overrides = (main_overrides if is_main else run_overrides) | paths
        try:
            settings = resolve_settings(spec.settings_class, spec.name, config, job_overrides)
        except InputError as error:
            errors += [f"For {spec.name}: {message}" for message in error.faults]
            continue
        settings = settings.model_copy(update={"out": None, "scratch": settings.scratch or out})
        jobs.append(Job(spec, settings, tables | dict.fromkeys(paths)))
        errors += _list_nested_output_errors(jobs[-1], StoragePath.from_path(out))
        errors += spec.list_refresh_errors(settings)
    errors += [
        f"No analysis of this refresh takes the {name} that were given. Add a section for one."
        for name, table in inputs.items()
        if table is not None and name not in used_inputs
    ]
    raise_input_errors(errors)
    return refresh, jobs


def _list_nested_output_errors(job: Job, output_directory: StoragePath) -> list[str]:
    paths = (getattr(job.settings, name) for name in job.spec.input_names)
    return [
        f"{format_setting('out')} must lie outside the input {path}."
        for path in paths
        if path and "://" not in path and StoragePath.from_path(path).contains(output_directory)
    ]
