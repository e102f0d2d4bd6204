"""Read the input as an analysis would, and describe how it was interpreted. Nothing is analysed or saved."""

from typing import Any

from caretrail.analyses.context import InputTable, list_source_paths, open_run_context, select_paths
from caretrail.analyses.registry import MAIN_ANALYSIS, get_analysis
from caretrail.config.study_file import resolve_settings
from caretrail.errors import InputError
from caretrail.storage.path import PathLike


class InputDescription(dict[str, list[str]]):
    """Lines by title, such as "Columns", "Left out" and "Work". It prints as the command does."""

    def __repr__(self) -> str:
        sections = ["\n  ".join([title, *(lines or ["None."])]) for title, lines in self.items()]
        return "\n\n".join([*sections, "No errors were found."])


def check(
    *tables: InputTable | None,
    analysis: str = MAIN_ANALYSIS.name,
    config: PathLike | None = None,
    **settings: Any,
) -> InputDescription:
    """Show how the input is interpreted, what would be excluded, and how large the expensive stages are.

    Parameters
    ----------
    *tables, config, **settings
        As for the analysis's own function, such as `find_trajectories`.
    analysis
        "trajectories", "tracking", "subphenotypes", "seasonal" or "subtypes".

    Returns
    -------
    InputDescription
        A dictionary of lines by title.

    Raises
    ------
    InputError
        With every problem that was found. Its `faults` lists them.
    """
    spec = get_analysis(analysis)
    if len(tables) > len(spec.input_names):
        raise InputError(f"{analysis} takes these tables: {', '.join(spec.input_names)}.")
    inputs = {name: settings.pop(name, None) for name in spec.input_names}
    inputs.update(zip(spec.input_names, tables, strict=False))
    run_settings = resolve_settings(spec.settings_class, analysis, config, settings | select_paths(inputs))
    with open_run_context(run_settings, inputs, list_source_paths(run_settings, inputs)) as context:
        return InputDescription(spec.describe_inputs(context))
