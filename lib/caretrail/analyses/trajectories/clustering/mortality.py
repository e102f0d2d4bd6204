"""Deaths after a trajectory or disease, and those expected at the population's rates by age, sex and year."""

from typing import NamedTuple

import numpy as np

from caretrail.analyses.trajectories.risks.population import SEX_COUNT
from caretrail.analyses.trajectories.risks.segments import Births, Calendar, RaggedTicks, iter_segments
from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.encoding import NO_DAY
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR
from caretrail.ingest.parsers.periods import Periods
from caretrail.kernels.person_time import accumulate_time_since
from caretrail.stats.poisson import compute_poisson_limits

_EXPECTED_SCALE = (
    1 << 30
)  # expected deaths are summed in fixed point, so the order of summation is irrelevant
_RATE_SCALE = 2.0**44  # float sums of multiples of its inverse are exact, for the same purpose


class ReferenceRates(NamedTuple):
    """Deaths per day as `rates[stratum, sex, unit of calendar]`, which is None if ages are unknown.

    `death_span` has the first day with recorded deaths, and the day after the last.
    """

    calendar: Calendar
    rates: Array | None
    death_span: tuple[int, int]


def clip_follow_up(
    arrays: ArrayDict, start_days: Array, stop_day: int, *, needs_birth: bool
) -> tuple[Periods, Array]:
    """Return the histories' periods from `start_days[patient]` to `stop_day`, and which end in death."""
    patients, stops = arrays["period_patients"], arrays["period_stops"]
    is_last = np.diff(patients, append=-1) != 0
    ends_in_death = arrays["died"][patients] & is_last & (stops <= stop_day)
    starts = np.maximum(arrays["period_starts"], start_days[patients])
    periods = Periods(patients, starts, np.minimum(stops, stop_day))
    is_retained = periods.start < periods.stop
    if needs_birth:
        is_retained &= arrays["birth"][patients] != NO_DAY
    return periods.select_rows(is_retained), ends_in_death[is_retained]


def compute_person_time(arrays: ArrayDict, reference: ReferenceRates) -> list[Array]:
    """Return four arrays by history entry, for the follow-up from that entry onwards.

    They are whether there is any, whether it ends in death, its days, and its scaled expected deaths.
    """
    histories = RaggedTicks(arrays["offsets"], arrays["days"])
    start_day, stop_day = reference.death_span
    start_days = np.full(len(arrays["strata"]), start_day)
    periods, ends_in_death = clip_follow_up(
        arrays, start_days, stop_day, needs_birth=reference.rates is not None
    )
    groups = (arrays["strata"].astype(np.int64) * SEX_COUNT + arrays["sex"] % SEX_COUNT)[periods.patient]
    births = Births.from_days(arrays["birth"])
    sums = np.zeros((len(histories.ticks), 2))
    for segments, cells in iter_segments(periods, groups, births, reference.calendar, histories=histories):
        rates = np.zeros(len(cells)) if reference.rates is None else reference.rates.ravel()[cells]
        accumulate_time_since(histories.ticks, segments, np.rint(rates * _RATE_SCALE) / _RATE_SCALE, sums)
    followed_days = sums[:, 0].astype(np.int64)
    is_followed = followed_days > 0
    death_counts = np.bincount(periods.patient[ends_in_death], minlength=len(start_days))
    died = np.repeat(death_counts > 0, np.diff(histories.offsets))
    expected_deaths = np.rint(sums[:, 1] * _EXPECTED_SCALE).astype(np.int64)
    return [is_followed, died & is_followed, followed_days, expected_deaths]


def compute_mortality(sums: Array, is_standardised: bool) -> ArrayDict:
    """Return columns of `mortality` from person-time summed by row, with exact Poisson intervals."""
    patients, deaths, days, expected = sums.T
    years = days / DAYS_PER_YEAR
    expected = expected / _EXPECTED_SCALE if is_standardised else np.full(len(sums), np.nan)
    lower, upper = compute_poisson_limits(deaths)
    columns = {"patients": patients, "deaths": deaths, "years": years, "expected": expected}
    for name, denominator in (("rate", years / 1000), ("smr", expected)):
        for suffix, numerator in (("", deaths), ("_lower", lower), ("_upper", upper)):
            columns[name + suffix] = numerator / np.where(denominator > 0, denominator, np.nan)
    # Without a death, a ratio of 0 is a finding only if several deaths were expected.
    columns["smr"][(deaths == 0) & (columns["smr_upper"] >= 1)] = np.nan
    return columns
