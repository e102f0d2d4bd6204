"""Run the analyses of a refresh, compare them with their previous results, and write a new version."""

from functools import reduce

import pandas as pd

from caretrail.analyses.lineage import Lineage
from caretrail.analyses.registry import ANALYSES
from caretrail.errors import format_setting, raise_input_errors
from caretrail.execution.progress import Progress
from caretrail.refresh import schema
from caretrail.refresh.comparison import iter_change_rows, iter_cluster_id_rows
from caretrail.refresh.metadata import ChangeMetadata, Signature, read_refresh_metadata
from caretrail.refresh.result import ChangeResult
from caretrail.refresh.settings import RefreshSettings
from caretrail.refresh.signature import is_same_method
from caretrail.refresh.study import Job
from caretrail.refresh.versions import Versions
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import Row
from caretrail.results.result import Result
from caretrail.results.schema import build_table
from caretrail.storage.path import StoragePath
from caretrail.version import __version__


def build_version(
    jobs: list[Job], refresh: RefreshSettings, versions: Versions, signatures: dict[str, Signature]
) -> tuple[StoragePath, str]:
    """Return the new version's directory and summary. LATEST is not updated."""
    policy = DisclosurePolicy(max(job.settings.small_count for job in jobs))
    baseline = next(versions.iter_lineage(), None)
    run = ChangeMetadata(
        analysis=ChangeResult.analysis,
        settings=refresh.model_dump(mode="json") | {"small_count": policy.small_count},
        release=__version__,
        signatures=signatures,
        next_ids=versions.next_ids,
        earlier=baseline.name if baseline else None,
        compared=[],
        afresh="",
        drift={},
    )
    for name in ANALYSES:
        versions.next_ids.setdefault(name, {})
    results = []
    id_rows: list[Row] = []
    change_rows: list[Row] = []
    small_strata: set[str] = set()
    for spec, settings, frames in jobs:
        lineage = Lineage(None, False, versions.next_ids[spec.name])
        previous_ids = pd.DataFrame()
        has_same_method = False
        if previous_version := _find_previous_version(spec.name, versions):
            previous_signature = read_refresh_metadata(previous_version)["signatures"][spec.name]
            has_same_method = is_same_method(previous_signature, signatures[spec.name], settings)
            previous_ids = (
                (previous_version / f"tables/{schema.CLUSTER_IDS.name}.parquet").read_table().to_pandas()
            )
            lineage.previous = spec.load_result_class().from_result(previous_version)
            lineage.continues = has_same_method and not refresh.rebuild
            run["compared"].append(spec.name)
            if spec.assigns_cluster_ids and not lineage.continues:
                run["afresh"] = "on request" if refresh.rebuild else "since the settings changed"

        frames = {name: frame for name, frame in frames.items() if frame is not None}
        result = spec.run_version(settings.model_dump(exclude_unset=True) | frames, lineage)
        results.append(result)
        if lineage.previous:
            _check_shrinkage(result, lineage.previous, refresh, includes_cohort=has_same_method)
            change_rows += iter_change_rows(result, lineage.previous)
            sizes = [*result.get_stratum_sizes().items(), *lineage.previous.get_stratum_sizes().items()]
            small_strata |= {
                stratum for stratum, size in sizes if policy.is_active and size < policy.min_count
            }
        id_rows += iter_cluster_id_rows(result, lineage, previous_ids)
        run["drift"] |= lineage.drift

    run["small_strata"] = sorted(small_strata)
    results.append(
        ChangeResult(run, build_table(schema.CLUSTER_IDS, id_rows) | build_table(schema.CHANGES, change_rows))
    )
    directory = versions.reserve_version()
    combined = reduce(Result.combine_with, results)
    combined.write_directory(directory, Progress(quiet=jobs[0].settings.quiet), is_version=True)
    return directory, "\n\n".join(result.summary() for result in results)


def _find_previous_version(analysis: str, versions: Versions) -> StoragePath | None:
    """Skip the versions that did not run this analysis."""
    for version in versions.iter_lineage():
        if analysis in read_refresh_metadata(version).get("signatures", {}):
            return version
    return None


def _get_input_sizes(result: Result, *, includes_cohort: bool) -> dict[str, int]:
    sizes = {f"The {name} table": fingerprint["rows"] for name, fingerprint in result.run["inputs"].items()}
    if includes_cohort:
        last_step = result.run["cohort_flow"][-1]
        sizes["The cohort"] = last_step["patients"] if "patients" in last_step else last_step["rows"]
    return sizes


def _check_shrinkage(
    result: Result, previous: Result, refresh: RefreshSettings, *, includes_cohort: bool
) -> None:
    """Refuse an input that has lost over `max_shrinkage` of its rows. New settings may shrink the cohort."""
    if refresh.accept_shrinkage:
        return
    sizes = _get_input_sizes(result, includes_cohort=includes_cohort)
    previous_sizes = _get_input_sizes(previous, includes_cohort=includes_cohort)
    lost_shares = {name: 1 - sizes.get(name, 0) / size for name, size in previous_sizes.items() if size}
    raise_input_errors(
        [
            f"{name} of {result.analysis} is {share:.0%} smaller than in the last version, as in a broken "
            f"extract. If that is right, run once with {format_setting('accept_shrinkage')}."
            for name, share in lost_shares.items()
            if share > refresh.max_shrinkage + 1e-12
        ]
    )
