"""Notes on how the input was interpreted.

A note that lists names has a colon before them. A name may be one patient's, so a report omits such notes.
"""

import numpy as np

from caretrail.analyses.subphenotypes.clustering.model import Model
from caretrail.analyses.subphenotypes.cohort.features import find_unlisted_values, get_variable_keys
from caretrail.analyses.subphenotypes.distances.levenshtein import TIE_FACTOR
from caretrail.analyses.subphenotypes.distances.unified import compute_costs
from caretrail.analyses.subphenotypes.inputs import StudyData
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings

_MAX_NAMES = 40


def _format_note(title: str, names: list[str]) -> str:
    listed_names = [*names[:_MAX_NAMES], "..."] if len(names) > _MAX_NAMES else names
    return f"{title}: {', '.join(listed_names)}."


def list_notes(
    data: StudyData, model: Model, settings: SubphenotypeSettings, *, is_new_model: bool
) -> list[str]:
    variables = data.observations.variables
    used_keys = get_variable_keys(model.features)
    constant_names, new_label_names, inferred_names = [], [], []
    for feature, distances in zip(model.features, model.level_distances, strict=True):
        if not distances.any():
            constant_names.append(feature.name)
        if feature.kind == "nominal" and find_unlisted_values(feature, data.observations)[0]:
            new_label_names.append(feature.name)
        if is_new_model and feature.kind == "ordinal" and feature.name not in settings.features:
            inferred_names.append(feature.name)
    names_by_title = {
        "Variables that no feature uses": [
            variables[key].name
            for key in variables
            if key not in used_keys and key not in settings.fixed_keys
        ],
        "Variables that these patients lack, and count as absent": sorted(used_keys - variables.keys()),
        "Features that never change, and play no part": constant_names,
        "Features with a new label, taken as unlike all others": new_label_names,
        "Taken as ordinal, with the lowest value where none is recorded": inferred_names,
    }
    notes = [_format_note(title, names) for title, names in names_by_title.items() if names]
    window_step = data.cohort.flow[-1]
    if window_step["rows_left_out"] > 9 * window_step["rows"]:
        notes.append("Over nine rows in ten lie outside the window. Check that the times are in hours.")
    costs = compute_costs(model.level_distances)
    min_slot_distance = np.sqrt(costs[costs > 0].min(initial=1))
    if settings.threshold is None and 0 < model.threshold * TIE_FACTOR < min_slot_distance:
        notes.append(
            "At this threshold only equal slots match, so loose groups may have merged. Compare with MedAl, "
            "or try a higher threshold."
        )
    if data.outcomes:
        columns = data.outcomes.table.variables
        analysed_keys = {*data.outcomes.values, *settings.fixed_keys}
        if names := [column.name for key, column in columns.items() if key not in analysed_keys]:
            title = "Outcomes left out, as ignored, as text, or as looking like ids or dates"
            notes.append(_format_note(title, names))
    return notes
