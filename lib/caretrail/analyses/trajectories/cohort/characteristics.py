"""Table 1. Partitions return integer histograms, so its quartiles are exact for any partitioning."""

from collections.abc import Collection, Iterator

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.encoding import NO_DAY
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR
from caretrail.ingest.parsers.follow_up import split_year_and_day
from caretrail.ingest.parsers.labels import FEMALE

_BIN_COUNT = 2001  # the last bin also counts all greater values
_BINS_PER_FOLLOW_UP_YEAR = 10
_AGE_GROUP_STARTS = {"Under 18": 0, "18 to 44": 18, "45 to 64": 45, "65 to 79": 65, "80 and over": 80}
_IS_FEMALE, _AGE, _VISITS, _DISEASES, _FOLLOW_UP, _DIED = range(6)


def build_histograms(
    histories: ArrayDict,
    baseline_days: Array,
    visit_counts: Array,
    followed_days: Array,
    has_two_deaths: Array,
    stratum_count: int,
) -> Array:
    """Return patient counts as `[characteristic, stratum, value]`. Negative (unknown) values are omitted.

    Each patient's age is that on their day in `baseline_days`.
    """
    birth_days = np.where(histories["birth"] == NO_DAY, baseline_days + 1, histories["birth"])  # an age of -1
    year, day_in_year = split_year_and_day(baseline_days)
    birth_year, birthday = split_year_and_day(birth_days)
    follow_up_bins = np.rint(_BINS_PER_FOLLOW_UP_YEAR * followed_days.clip(min=0) / DAYS_PER_YEAR)
    characteristics = (
        histories["sex"] == FEMALE,
        year - birth_year - (day_in_year < birthday),
        visit_counts,
        np.diff(histories["offsets"]),
        np.where(has_two_deaths, -1, follow_up_bins.astype(np.int64)),
        np.where(has_two_deaths, -1, histories["died"]),
    )
    first_bins = histories["strata"].astype(np.int64) * _BIN_COUNT
    histograms = []
    for values in characteristics:
        bins = first_bins + np.minimum(values, _BIN_COUNT - 1)
        histograms.append(np.bincount(bins[values >= 0], minlength=stratum_count * _BIN_COUNT))
    return np.reshape(histograms, (len(histograms), stratum_count, _BIN_COUNT))


def count_patients(histograms: Array) -> Array:
    return histograms[_DISEASES].sum(axis=-1)


def iter_characteristic_rows(
    histograms: Array, stratum: str, roles: Collection[str], has_index: bool
) -> Iterator[dict[str, object]]:
    """Yield one stratum's rows. `roles` has the available ones of sex, birth_date, follow_up, death_date."""
    patient_count = count_patients(histograms)
    if not patient_count:
        return
    counts: list[tuple[str, str | None, Array]] = [("Patients", None, patient_count)]
    distributions = [("Dates with a diagnosis", _VISITS, 1), ("Distinct diseases", _DISEASES, 1)]
    if "sex" in roles:
        counts.append(("Women", None, histograms[_IS_FEMALE, 1]))
    if "birth_date" in roles:
        group_sizes = np.add.reduceat(histograms[_AGE], list(_AGE_GROUP_STARTS.values()))
        age_groups = dict(zip(_AGE_GROUP_STARTS, group_sizes, strict=True))
        age_groups["Unknown"] = patient_count - histograms[_AGE].sum()
        age_name = "Age at the index date" if has_index else "Age at first diagnosis"
        counts += [(age_name, group, count) for group, count in age_groups.items()]
        distributions.insert(0, (f"{age_name}, in years", _AGE, 1))
    if "follow_up" in roles:
        follow_up_name = "Years of follow-up from the index date" if has_index else "Years of follow-up"
        distributions.append((follow_up_name, _FOLLOW_UP, _BINS_PER_FOLLOW_UP_YEAR))
    if "death_date" in roles:
        counts.append(("Died during follow-up", None, histograms[_DIED, 1]))
        if unknown_count := patient_count - histograms[_DIED].sum():
            counts.append(("Two dates of death", None, unknown_count))
    for name, level, count in counts:
        row = {"stratum": stratum, "characteristic": name, "level": level}
        yield {**row, "patients": count, "share": count / patient_count}
    for name, index, bins_per_unit in distributions:
        if count := histograms[index].sum():
            bins = np.searchsorted(histograms[index].cumsum(), np.array([0.5, 0.25, 0.75]) * count)
            quartiles = zip(("median", "lower_quartile", "upper_quartile"), bins / bins_per_unit, strict=True)
            yield {"stratum": stratum, "characteristic": name, "patients": count, **dict(quartiles)}
