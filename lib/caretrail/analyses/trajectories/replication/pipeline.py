"""Compare a result with another result, or with a registry that is first analysed with the same method."""

import os
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.context import InputTable, list_source_paths, select_paths
from caretrail.analyses.trajectories.method_files import load_method_files
from caretrail.analyses.trajectories.pipeline import run_trajectories
from caretrail.analyses.trajectories.replication import schema
from caretrail.analyses.trajectories.replication.result import ReplicationMetadata, ReplicationResult
from caretrail.analyses.trajectories.replication.verdicts import (
    StratumTables,
    compare_index_outcomes,
    compare_stratum,
)
from caretrail.analyses.trajectories.report.released import ReleasedResult
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.analyses.trajectories.robustness.settings import RobustnessSettings
from caretrail.analyses.trajectories.schema import RELATIVE_RISKS
from caretrail.analyses.trajectories.settings import REPLICATED_SETTING_NAMES, TrajectorySettings
from caretrail.codes.catalogue import SYSTEM_DESCRIPTIONS
from caretrail.codes.lists import find_category_indices
from caretrail.config.settings import RunSettings
from caretrail.config.study_file import resolve_settings
from caretrail.errors import InputError, format_setting
from caretrail.results.directory import check_destination, contains_result
from caretrail.results.result import Result, StoredTables, get_package_versions
from caretrail.storage.path import PathLike, StoragePath

_DISABLED_STAGES = {"stability_runs": 0, "sweep": (), "null_runs": 0}  # no verdict depends on these
_OPTIONAL_TABLES = {"index_outcomes": "index outcomes", "mortality_ratios": "mortality ratios"}


def compare(
    result: TrajectoryResult | PathLike,
    other: TrajectoryResult | InputTable,
    patients: InputTable | None = None,
    *,
    config: PathLike | None = None,
    **settings: object,
) -> ReplicationResult:
    """Test which findings of a result replicate in another registry.

    They are its pairs, directions, steps, trajectories, clusters, index outcomes and mortality ratios.

    Parameters
    ----------
    result
        A result of `find_trajectories`, or its directory.
    other, patients
        A second result or its directory. Alternatively, the other registry's events and patients, which are
        then analysed with the method of `result`.
    config, **settings
        A study file and keywords that override it: `out`, `fdr` and, if `other` is a table, any other setting
        of `find_trajectories`.

    Returns
    -------
    ReplicationResult
    """
    first = TrajectoryResult.from_result(result)
    resolved = resolve_settings(TrajectorySettings, "compare", config, settings)
    if resolved.sensitivity:
        raise InputError("compare runs no variants. Pass `sensitivity` to find_trajectories.")
    if isinstance(other, Result) or (isinstance(other, str | os.PathLike) and contains_result(other)):
        other = TrajectoryResult.from_result(other)
    inputs = {"events": None if isinstance(other, TrajectoryResult) else other, "patients": patients}
    input_paths = {name: os.fspath(path) for name, path in select_paths(inputs).items()}
    source_results = [source for source in (first, other) if isinstance(source, TrajectoryResult)]
    source_paths = list_source_paths(resolved.model_copy(update=input_paths), inputs, source_results)
    if resolved.out:
        check_destination(StoragePath.from_path(resolved.out), source_paths)
    if isinstance(other, TrajectoryResult):
        explicit_names = {name for name, value in settings.items() if value is not None}
        if unused_names := explicit_names - {"fdr", *RunSettings.model_fields}:
            raise InputError(
                f"{format_setting(min(unused_names))} applies only if `other` is a registry's events, "
                "but it is a result."
            )
    else:
        other = _analyse_registry(first, inputs, resolved)
    replication = _compare_results(first, other, resolved)
    replication.run["sources"] = source_paths
    if resolved.out:
        replication.save(resolved.out)
    return replication


def _analyse_registry(
    first: TrajectoryResult, inputs: dict[str, InputTable | None], settings: TrajectorySettings
) -> TrajectoryResult:
    """Analyse `inputs` with the method of `first`, overridden by the fields that are set in `settings`."""
    overrides = settings.model_dump(
        exclude_unset=True, exclude={"events", *RobustnessSettings.model_fields}
    ) | {"out": None}
    if settings.out and not settings.scratch:
        overrides["scratch"] = str(StoragePath.from_path(settings.out).parent)
    method = {name: first.settings[name] for name in REPLICATED_SETTING_NAMES}
    values = {**method, **_DISABLED_STAGES, **overrides, **select_paths(inputs)}
    other_settings = TrajectorySettings.from_values(values)
    return run_trajectories(inputs, other_settings, inherited_files=load_method_files(first, overrides))


def _has_adjusted_risks(result: TrajectoryResult) -> bool:
    if "relative_risks" not in result.tables:
        return False
    return "age_sex_rr" in result.read_arrow("relative_risks").column_names


def _list_comparable_tables(first: TrajectoryResult, other: TrajectoryResult) -> list[str]:
    """List the optional tables that both results have. Index outcomes also need the same index diseases."""
    names = [name for name in _OPTIONAL_TABLES if name in first.tables and name in other.tables]
    has_same_index = set(first.settings["index"]) == set(other.settings["index"])
    return [name for name in names if has_same_index or name != "index_outcomes"]


def _list_index_codes(result: TrajectoryResult) -> list[str]:
    codes = result.diseases["code"].tolist()
    indices = []
    for entry in result.settings["index"]:
        with suppress(InputError):  # the result lists only the diseases of its cohort
            indices += find_category_indices(codes, [entry], result.run["code_system"])
    return [codes[index] for index in indices]


def _read_stratum(result: TrajectoryResult, stratum: str) -> StratumTables:
    """Read the stratum's tables. Without adjusted risks, no pair is directed and no trajectory supported."""
    in_stratum = pc.field("stratum") == stratum
    pairs = result.read_arrow("pairs").filter(in_stratum).to_pandas()
    trajectories = result.read_arrow("trajectories").filter(in_stratum).to_pandas()
    mortality_ratios = None
    if "mortality_ratios" in result.tables:
        mortality_ratios = result.read_arrow("mortality_ratios").filter(in_stratum).to_pandas()
    if _has_adjusted_risks(result):
        risks = result.read_arrow("relative_risks").filter(in_stratum).to_pandas()
        return StratumTables(pairs, risks, trajectories, mortality_ratios)
    risks = RELATIVE_RISKS.arrow_schema.empty_table().to_pandas()
    return StratumTables(
        pairs.assign(adjusted_direction="none"),
        risks,
        trajectories.assign(supported=False),
        mortality_ratios,
    )


def _list_notes(first: TrajectoryResult, other: TrajectoryResult) -> list[str]:
    notes = []
    if first.run["inputs"]["events"]["digest"] == other.run["inputs"]["events"]["digest"]:
        notes.append("Both results are of the same events, so this is no replication.")
    if differing_names := [
        name for name in REPLICATED_SETTING_NAMES if first.settings[name] != other.settings[name]
    ]:
        notes.append(f"The two differ in these settings: {', '.join(differing_names)}.")
    if first.run["strata"].keys() != other.run["strata"].keys():
        notes.append("Strata that only one of them has are left out.")
    if not (_has_adjusted_risks(first) and _has_adjusted_risks(other)):
        notes.append(
            "One or both have no risks adjusted for the number of diseases, so no finding can count as "
            "replicated. Run the trajectories again, with adjustment."
        )
    comparable_names = _list_comparable_tables(first, other)
    notes += [
        f"The first result's {title} are left out, since the other has no comparable estimates."
        for name, title in _OPTIONAL_TABLES.items()
        if name in first.tables and name not in comparable_names
    ]
    for result in (first, other):
        if population := result.run.get("at_risk"):
            notes += [f"In one or both: {remark}" for remark in population.get("remarks", ())]
    return list(dict.fromkeys(notes))


def _compare_results(
    first: TrajectoryResult, other: TrajectoryResult, settings: TrajectorySettings
) -> ReplicationResult:
    system, other_system = first.run["code_system"], other.run["code_system"]
    if system.removesuffix("cm") != other_system.removesuffix("cm"):  # ICD-10 and ICD-10-CM are comparable
        raise InputError(
            f"`result` has {SYSTEM_DESCRIPTIONS[system]}, but `other` has "
            f"{SYSTEM_DESCRIPTIONS[other_system]}. Analyse both with the same {format_setting('groups')}."
        )
    other_sizes = other.get_stratum_sizes()
    strata = {name: stratum for name, stratum in first.run["strata"].items() if name in other_sizes}
    if not strata:
        raise InputError(
            f"`result` and `other` have no stratum in common. Analyse both with the same "
            f"{format_setting('by_sex')} and {format_setting('strata_column')}."
        )
    frames_by_stratum = [
        compare_stratum(
            _read_stratum(first, name),
            _read_stratum(other, name),
            settings.fdr,
        )
        for name in strata
    ]
    tables: StoredTables = {}
    for table in schema.ALL:
        if table.name in frames_by_stratum[0]:
            parts = [table.convert_frame(frames[table.name]) for frames in frames_by_stratum]
            tables[table.name] = pa.concat_tables(parts)
    if "index_outcomes" in _list_comparable_tables(first, other):
        table = schema.REPLICATED_INDEX_OUTCOMES
        outcomes = first.read_arrow("index_outcomes").to_pandas()
        other_outcomes = other.read_arrow("index_outcomes").to_pandas()
        steps = pd.concat(
            frames[schema.REPLICATED_RISKS.name][["stratum", "exposure", "outcome", "verdict"]]
            for frames in frames_by_stratum
        )
        index_steps = steps[steps["exposure"].isin(_list_index_codes(first))]
        frames = compare_index_outcomes(outcomes, other_outcomes, index_steps, settings.fdr) or [
            pd.DataFrame()
        ]
        tables[table.name] = pa.concat_tables(map(table.convert_frame, frames))
    requested_limit = settings.small_count if "small_count" in settings.model_fields_set else 1
    limit = max(requested_limit, first.disclosure_policy.small_count, other.disclosure_policy.small_count)
    run: ReplicationMetadata = {
        "analysis": ReplicationResult.analysis,
        "settings": settings.model_dump(mode="json", include={"fdr", "caption"}) | {"small_count": limit},
        "versions": get_package_versions(),
        "inputs": {"first": first.run["inputs"], "other": other.run["inputs"]},
        "strata": {
            name: {**stratum, "other_patients": other_sizes[name]} for name, stratum in strata.items()
        },
        "names": {code: disease.name for code, disease in ReleasedResult(first).diseases.items()},
        "index": list(first.settings["index"]),
        "other_cutoff": min(
            [other.settings["min_patients"], *other.settings["min_patients_by_length"].values()]
        ),
        "notes": _list_notes(first, other),
        "seconds": {},
    }
    return ReplicationResult(run, tables)
