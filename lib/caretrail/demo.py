"""A first run: simulate registries, and analyse them into one result."""

import tempfile
from typing import Any

from caretrail.analyses.seasonal.pipeline import find_seasonal_patterns
from caretrail.analyses.subphenotypes.pipeline import find_subphenotypes
from caretrail.analyses.subtypes.pipeline import find_subtypes
from caretrail.analyses.tracking.pipeline import track_clusters
from caretrail.analyses.trajectories.pipeline import find_trajectories
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.config.settings import RunSettings
from caretrail.config.study_file import resolve_settings
from caretrail.execution.java import diagnose_java
from caretrail.execution.progress import Progress
from caretrail.execution.session import find_existing_session
from caretrail.results.directory import check_destination
from caretrail.results.result import Result
from caretrail.simulation.registry import simulate
from caretrail.storage.path import PathLike, StoragePath

_TRAJECTORY_PATIENTS = 60_000
_TRACKING_PATIENTS = 10_000
_STAYS = 600
_INFECTIONS = 23_000
_SUBTYPE_PATIENTS = 2000
_CAPTION = "A demonstration on simulated patients. Nothing here is a finding."


def run_demo(out: str, config: PathLike | None = None, **overrides: Any) -> str:
    """Write the result, and return its summary."""
    destination = StoragePath.from_path(out)
    check_destination(destination)
    overrides["caption"] = overrides.get("caption") or _CAPTION
    settings = resolve_settings(TrajectorySettings, "trajectories", config, overrides).model_dump(
        exclude_unset=True
    )
    settings |= {"out": None, "scratch": settings.get("scratch") or str(destination.parent)}
    # The trajectories run on executors where possible, so that the demo also tests the Spark installation.
    java_error = None if find_existing_session(settings.get("master")) else diagnose_java()
    executors = overrides.get("executors") or ("auto" if java_error else "always")
    with tempfile.TemporaryDirectory() as directory:
        combined, heading = _run_trajectories(
            f"{directory}/trajectories", settings | {"executors": executors}
        )
        lines = [heading, combined.summary()]
        run_settings = {name: settings.get(name) for name in RunSettings.model_fields}
        for analyse in (_run_tracking, _run_subphenotypes, _run_seasonal, _run_subtypes):
            result, heading = analyse(f"{directory}/{analyse.__name__}", run_settings)
            combined = combined.combine_with(result)
            lines += [heading, result.summary()]
    combined.write_directory(destination, Progress(quiet=combined.run["settings"]["quiet"]))
    if java_error:
        lines.append(f"The demo ran in the driver, without Spark. {java_error}")
    return "\n\n".join(lines)


def _run_trajectories(directory: str, settings: dict[str, Any]) -> tuple[Result, str]:
    registry = simulate(
        _TRAJECTORY_PATIENTS, directory, frailty=0.8, surveillance=1.8, confounder=3, enrolment_gaps=0.2
    )
    inputs = {"events": registry.events, "patients": registry.patients, "covariates": "smoking"}
    settings = {"min_patients": 50} | settings | inputs
    result = find_trajectories(**settings)
    surviving = result.relative_risks.query("survives")
    surviving_steps = set(zip(surviving["exposure"], surviving["outcome"], strict=True))
    planted_steps = {tuple(step["codes"]) for step in registry.planted}
    line = (
        "Despite frailty, surveillance, smoking and gaps in enrolment, "
        f"{len(surviving_steps & planted_steps)} of {len(planted_steps)} planted steps survive, "
        f"and {len(surviving_steps - planted_steps)} others."
    )
    return result, f"{result.title}, on {_TRAJECTORY_PATIENTS:,} simulated patients. {line}"


def _run_tracking(directory: str, settings: dict[str, Any]) -> tuple[Result, str]:
    registry = simulate(_TRACKING_PATIENTS, directory, kind="prescriptions")
    illnesses = f"{directory}/illnesses.csv"
    names = f"{directory}/drug_names.csv"
    result = track_clusters(registry.events, registry.patients, illnesses, drug_names=names, **settings)
    top_drugs = set(result.age_clusters.query("trajectory.notna() and cluster > 0")["top_drugs"].str[0])
    recovered_count = sum(planted["code"] in top_drugs for planted in registry.planted)
    line = f"Found {recovered_count} of {len(registry.planted)} planted treatments."
    return result, f"{result.title}, on {_TRACKING_PATIENTS:,} simulated patients. {line}"


def _run_subphenotypes(directory: str, settings: dict[str, Any]) -> tuple[Result, str]:
    registry = simulate(_STAYS, directory, kind="stays")
    result = find_subphenotypes(
        registry.events, registry.patients, config=f"{directory}/study.toml", **settings
    )
    line = f"Found {result.run['model']['clusters']} clusters, and {len(registry.planted)} were planted."
    return result, f"{result.title}, on {_STAYS:,} simulated stays. {line}"


def _run_seasonal(directory: str, settings: dict[str, Any]) -> tuple[Result, str]:
    registry = simulate(_INFECTIONS, directory, kind="infections")
    result = find_seasonal_patterns(
        f"{directory}/weather.csv", registry.events, config=f"{directory}/study.toml", **settings
    )
    peaks = result.peaks.query("model == 'A'").set_index("outcome")["peak_day"]
    recovered_count = sum(abs(peaks[peak["outcome"]] - peak["peak_day"]) < 7 for peak in registry.planted)
    line = f"Found {recovered_count} of {len(registry.planted)} planted peaks within a week."
    return result, f"{result.title}, on {_INFECTIONS:,} simulated infections. {line}"


def _run_subtypes(directory: str, settings: dict[str, Any]) -> tuple[Result, str]:
    registry = simulate(_SUBTYPE_PATIENTS, directory, kind="symptoms")
    result = find_subtypes(registry.events, config=f"{directory}/study.toml", **settings)
    return result, f"{result.title}, on {_SUBTYPE_PATIENTS:,} simulated patients."
