"""Generators of hospital stays as [patient, slot, feature] levels, for tests of `find_subphenotypes`."""

import numpy as np
import pandas as pd


def draw_random_levels(seed, patient_count, slot_count, prevalences, persistence=0.7):
    """Draw binary levels. With probability `persistence`, a feature copies its level in the previous slot."""
    rng = np.random.default_rng(seed)
    shape = (patient_count, slot_count, len(prevalences))
    levels = rng.random(shape) < prevalences
    is_copied = rng.random(shape) < persistence
    for slot in range(1, slot_count):
        levels[:, slot] = np.where(is_copied[:, slot], levels[:, slot - 1], levels[:, slot])
    return levels.astype(np.uint8)


def draw_planted_levels(seed, group_sizes, slot_count=16, feature_count=8, noise=0.05):
    """Return levels and each patient's group. A share `noise` of levels differs from the group's pattern."""
    patterns = draw_random_levels(seed, len(group_sizes), slot_count, [0.4] * feature_count, 0.8)
    groups = np.repeat(np.arange(len(group_sizes)), group_sizes)
    is_flipped = np.random.default_rng(seed + 1).random((len(groups), slot_count, feature_count)) < noise
    return patterns[groups] ^ is_flipped, groups


def build_slot_table(levels, slot_hours=1.5):
    """Convert `levels` to a table with a row per patient and slot, and a column per feature."""
    patient_count, slot_count, feature_count = levels.shape
    table = pd.DataFrame(levels.reshape(-1, feature_count)).add_prefix("f")
    return table.assign(
        patient_id=np.repeat([f"pt{number:05}" for number in range(patient_count)], slot_count),
        hour=np.tile(np.arange(slot_count) * slot_hours, patient_count),
    )


def decode_levels(result):
    """Decode the sequences of `result` to [patient, slot, feature] levels."""
    return np.stack(result.slot_states["levels"])[np.stack(result.sequences["states"])]
