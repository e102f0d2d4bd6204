"""Count tracking and subtypes verdicts of structure: `python -m tests.benchmarks.null_rates [SEEDS]`."""

import sys

import numpy as np

from caretrail import find_subtypes, track_clusters
from tests import null_data

_TRACKING_SHAPE = (3, 400, null_data.DRUG_COUNT)
_SUBTYPE_PATIENTS = 300


def main(seed_count):
    for name, draw_data in (null_data.NULL_COUNTS | {"planted": null_data.draw_planted_counts}).items():
        positives = np.zeros(2, int)
        for seed in range(seed_count):
            events = null_data.convert_to_events(draw_data(np.random.default_rng(seed), _TRACKING_SHAPE))
            result = track_clusters(events, seed=seed, scan=(), scan_similarities=(), quiet=True)
            positives += [": structure" in line for line in result.summary().splitlines()[:2]]
        print(f"tracking, {name}: clusters {positives[0]}, links {positives[1]}, of {seed_count}", flush=True)
    for name, draw_data in (null_data.NULL_COLUMNS | {"planted": null_data.draw_planted_columns}).items():
        positive_count = 0
        for seed in range(seed_count):
            table = draw_data(np.random.default_rng(seed), _SUBTYPE_PATIENTS)
            result = find_subtypes(table, columns=list(table), null_seed=seed, quiet=True)
            positive_count += result.summary().startswith("Subtypes: structure")
        print(f"subtypes, {name}: {positive_count} of {seed_count}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
