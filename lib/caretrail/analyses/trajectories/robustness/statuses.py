"""The status of a finding in a sensitivity variant, against the main analysis."""

import numpy as np

from caretrail.arrays import Array

COUNTED_STATUSES = ("kept", "lost", "gained")
KEPT, LOST, GAINED = COUNTED_STATUSES
ABSENT = "absent"
NOT_COMPARED = "not compared"


def assign_statuses(is_main_finding: Array, is_variant_finding: Array, is_compared: Array) -> Array:
    conditions = [~is_compared, is_main_finding & is_variant_finding, is_main_finding, is_variant_finding]
    return np.select(conditions, [NOT_COMPARED, KEPT, LOST, GAINED], ABSENT)
