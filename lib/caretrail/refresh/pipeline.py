"""A refresh from end to end: acquire the lock, see what changed, analyse, compare, publish, prune."""

from typing import Any, NamedTuple

from caretrail.analyses.context import InputTable, open_run_context
from caretrail.refresh.building import build_version
from caretrail.refresh.lock import acquire_lock
from caretrail.refresh.metadata import ChangeMetadata, Signature, read_refresh_metadata
from caretrail.refresh.signature import compute_signature
from caretrail.refresh.study import Job, plan_study
from caretrail.refresh.versions import Versions, check_refresh_directory
from caretrail.storage.path import PathLike, StoragePath
from caretrail.version import __version__


class RefreshOutcome(NamedTuple):
    """What a refresh did.

    Attributes
    ----------
    folder
        The directory of the version that LATEST names, which `load` opens.
    is_new
        Whether this run created that version.
    summary
        The text that the command prints.
    """

    folder: str
    is_new: bool
    summary: str

    def __repr__(self) -> str:
        return self.summary


def run_refresh(
    events: InputTable | None = None,
    patients: InputTable | None = None,
    *,
    config: PathLike | None = None,
    **settings: Any,
) -> RefreshOutcome:
    """Analyse the registry as it stands now into a new version, unless nothing has changed.

    Parameters
    ----------
    events, patients
        As for `find_trajectories`.
    config
        A study file, whose sections say which analyses to run. Keywords override it.
    **settings
        `out`, any other setting of a refresh such as `rebuild=True`, and any of the trajectories.

    Returns
    -------
    RefreshOutcome

    Raises
    ------
    InputError
        For bad input or settings, or an input that has shrunk. LATEST is then unchanged.
    """
    refresh, jobs = plan_study({"events": events, "patients": patients}, config, settings)
    directory = StoragePath.from_path(refresh.require_value("out"))
    check_refresh_directory(directory)
    with acquire_lock(directory, refresh.wait_minutes) as lock_directory:
        versions = Versions(directory, lock_directory)
        latest = versions.latest
        signatures = _compute_signatures(jobs)
        metadata = read_refresh_metadata(latest) if latest else ChangeMetadata()
        is_unchanged = metadata.get("signatures") == signatures and metadata.get("release") == __version__
        damaged_files = versions.list_damaged_files(latest) if latest else []
        if latest and is_unchanged and not damaged_files and not refresh.rebuild:
            versions.save_issued_ids()
            outcome = RefreshOutcome(str(latest), False, f"Nothing has changed since version {latest.name}.")
        else:
            version, summary = build_version(jobs, refresh, versions, signatures)
            outcome = RefreshOutcome(str(version), True, summary)
        if latest and damaged_files:
            warning = f"{latest / damaged_files[0]} is missing or corrupt, so a new version was built."
            outcome = outcome._replace(summary=f"{warning}\n\n{outcome.summary}")
        versions.set_latest(StoragePath.from_path(outcome.folder))
        if refresh.keep:
            versions.prune(refresh.keep)
    return outcome


def _compute_signatures(jobs: list[Job]) -> dict[str, Signature]:
    signatures = {}
    fingerprint_cache: dict[str, str] = {}
    for spec, settings, frames in jobs:
        with open_run_context(settings, frames) as context:
            signatures[spec.name] = compute_signature(settings, frames, context.executor, fingerprint_cache)
    return signatures
