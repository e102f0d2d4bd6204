"""Open a saved result of any analysis."""

from caretrail.analyses.registry import ANALYSES
from caretrail.errors import InputError
from caretrail.refresh.result import ChangeResult
from caretrail.results.directory import read_run, resolve_latest_version
from caretrail.results.result import Result
from caretrail.storage.path import PathLike, StoragePath


def load(folder: PathLike) -> Result:
    """Open the result that a command or `save` wrote. Spark is not started.

    Parameters
    ----------
    folder
        A directory or URI. The directory of a refresh gives its latest version.

    Returns
    -------
    Result
        Of the analysis's own class, such as `TrajectoryResult`.

    Raises
    ------
    InputError
        If there is no complete result, or it needs a later release.
    """
    directory = resolve_latest_version(StoragePath.from_path(folder))
    run = read_run(directory)
    other_classes = {name: _load_result_class(name, directory) for name in run.get("others", {})}
    result = _load_result_class(run["analysis"], directory).from_directory(directory, run)
    result.others = {name: other_class.from_combined(result) for name, other_class in other_classes.items()}
    return result


def _load_result_class(name: str, directory: StoragePath) -> type[Result]:
    if name in ANALYSES:
        return ANALYSES[name].load_result_class()
    if name == ChangeResult.analysis:
        return ChangeResult
    for spec in ANALYSES.values():
        for result_class in spec.load_derived_result_classes():
            if result_class.analysis == name:
                return result_class
    raise InputError(f"{directory} holds a {name} result. Upgrade caretrail to open it.")
