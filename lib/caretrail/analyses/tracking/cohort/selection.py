"""Select the cohort, and build its panel and each patient's ages under follow-up."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse

from caretrail.analyses.tracking.cohort.counting import CountingRules, count_prescriptions
from caretrail.analyses.tracking.cohort.date_encoding import MAX_DATE, MIN_DATE, YEAR, encode_date
from caretrail.analyses.tracking.cohort.eligibility import PrescriptionEligibility
from caretrail.analyses.tracking.cohort.exclusions import build_cohort_flow
from caretrail.analyses.tracking.cohort.origins import OriginDates
from caretrail.analyses.tracking.cohort.panel import DEAD, NO_LONGER_FOLLOWED, NOT_YET_FOLLOWED, Panel
from caretrail.analyses.tracking.cohort.prescriptions import PrescriptionMappings
from caretrail.analyses.tracking.settings import TrackingSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.clustering.profiles import deduplicate_sparse_rows
from caretrail.cohort_flow import FlowStep
from caretrail.errors import InputError, format_setting
from caretrail.execution.executor import Executor
from caretrail.execution.thresholds import Workload
from caretrail.ingest.encoding import sort_patient_ids
from caretrail.ingest.parsers.dates import compute_date_span
from caretrail.ingest.reading import Registry

MAX_CELLS = 200_000_000
_FOLLOW_UP_NAMES = ("first_age", "last_age", "death_age")
_ROW_NAMES = ("patient", "age", "drug", "count")


@dataclass(frozen=True)
class Cohort:
    """The patients, sorted by id. `follow_up` has their `first_age`, `last_age` and `death_age`, or NaN."""

    panel: Panel
    drugs: list[str]
    ids: pa.Array
    sex: Array
    birth: Array
    origin: Array
    follow_up: ArrayDict
    years: list[int] | None  # the registry's first and last
    flow: list[FlowStep]


def select_cohort(
    registry: Registry[PrescriptionMappings],
    settings: TrackingSettings,
    executor: Executor,
    illness_origins: OriginDates | None,
    eligibility: PrescriptionEligibility | None,
) -> Cohort:
    has_dates = "date" in registry.roles
    axis = settings.axis
    date_range = _get_date_range(settings, None if axis.is_age else registry.mappings.date_span)
    rules = CountingRules(
        registry.mappings.lookups,
        registry.mappings.drug_by_label,
        has_dates,
        axis,
        derives_age=has_dates and ("birth_date" in registry.roles or not axis.is_age),
        is_index_label=registry.mappings.is_index_label,
        illness_origins=illness_origins,
        washout_months=settings.min_prior_months,
        drops_duplicates=(has_dates or "count" in registry.roles) and not settings.keep_repeats,
        date_range=date_range,
        step_range=settings.step_range,
        origin_age_range=settings.age_range if settings.limits_origin_age else None,
        consecutive_months=settings.consecutive_months,
        eligibility=eligibility,
    )
    backend = executor.select_backend(Workload.PRESCRIPTIONS, registry.event_count)
    partitions = backend.map_partitions(registry.partitions, partial(count_prescriptions, rules=rules))
    time_roles = ("date",) if rules.derives_age else ("date", "age") if has_dates else ("age",)
    eligibility_steps = eligibility.exclusions if eligibility else []
    flow = build_cohort_flow(settings, time_roles, eligibility_steps).tabulate_summary(
        partitions.sum_summaries()
    )
    ids, data = _merge_partitions(list(partitions.iter_data()))

    first_step, last_step = settings.step_bounds
    min_age = int(data["age"].min()) if first_step is None else first_step
    max_age = int(data["age"].max()) if last_step is None else last_step
    ages = np.arange(min_age, max_age + 1)
    if len(ages) * len(ids) > MAX_CELLS:
        names = ("min_age", "max_age") if axis.origin == "birth" else ("time_step", "last_step")
        raise InputError(
            f"{len(ids):,} patients at {len(ages)} {axis.noun}s exceed the limit of {MAX_CELLS:,} "
            f"patient-{axis.noun}s. Restrict the study with {', '.join(map(format_setting, names))} or "
            f"{format_setting('code_prefix')}."
        )
    if axis.is_age:
        follow_up, years = _compute_follow_up(data, registry.mappings.date_span, date_range)
    else:
        follow_up = {name: data[name] for name in _FOLLOW_UP_NAMES}
        years = [date // YEAR for date in date_range]
    cells = np.zeros((len(ages), len(ids)), np.int32)
    cells[ages[:, None] < follow_up["first_age"]] = NOT_YET_FOLLOWED
    cells[ages[:, None] > follow_up["last_age"]] = NO_LONGER_FOLLOWED
    cells[ages[:, None] > follow_up["death_age"]] = DEAD

    used_drugs, columns = np.unique(data["drug"], return_inverse=True)
    cell_index = (data["age"].astype(np.int64) - min_age) * len(ids) + data["patient"]
    starts = np.flatnonzero(np.diff(cell_index, prepend=-1))
    offsets = np.append(starts, len(cell_index))
    counts = sparse.csr_array((data["count"], columns, offsets), (len(starts), len(used_drugs)))
    matrix, profile_index = deduplicate_sparse_rows(counts)
    cells.ravel()[cell_index[starts]] = profile_index + 1
    drugs = [registry.mappings.drugs[index] for index in used_drugs]
    panel = Panel(ages, matrix, cells)
    return Cohort(panel, drugs, ids, data["sex"], data["birth"], data["origin"], follow_up, years, flow)


def _get_date_range(settings: TrackingSettings, default_range: tuple[int, int] | None) -> tuple[int, int]:
    """Return the encoded bounds of follow-up: those of `settings`, or else of `default_range`."""
    start, end = default_range or (MIN_DATE, MAX_DATE)
    if settings.follow_up_start:
        start = encode_date(settings.follow_up_start)
    if settings.follow_up_end:
        end = encode_date(settings.follow_up_end)
    return start, end


def _merge_partitions(partitions: list[ArrayDict]) -> tuple[pa.Array, ArrayDict]:
    """Concatenate the partitions' arrays, and renumber the patients in order of id."""
    ids, order = sort_patient_ids(partitions)
    offsets = np.cumsum([0, *(len(arrays["sex"]) for arrays in partitions)])
    for arrays, offset in zip(partitions, offsets, strict=False):
        arrays["patient"] = arrays["patient"] + offset
    names = [name for name in partitions[0] if not name.startswith("id_")]
    data = {name: np.concatenate([arrays[name] for arrays in partitions]) for name in names}
    data["patient"] = np.argsort(order)[data["patient"]]
    return ids, data | {name: data[name][order] for name in names if name not in _ROW_NAMES}


def _compute_follow_up(
    data: ArrayDict, event_span: tuple[int, int] | None, date_range: tuple[int, int]
) -> tuple[ArrayDict, list[int] | None]:
    """Return `Cohort.follow_up` and `Cohort.years`. Known bounds in `date_range` override `event_span`.

    This is the paper's rule for ages, in which one day of follow-up makes an age followed.
    """
    birth = data["birth"]
    has_birth = birth != MIN_DATE
    if not has_birth.any():
        return {name: np.full(len(birth), np.nan) for name in _FOLLOW_UP_NAMES}, None
    if event_span is None:  # Without dates, use the shortest span that overlaps every row's year of age.
        birthdays = birth[data["patient"]] + data["age"].astype(np.int64) * YEAR
        distinct_birthdays, row_counts = np.unique(birthdays[has_birth[data["patient"]]], return_counts=True)
        first_birthday, last_birthday = compute_date_span(distinct_birthdays, row_counts, YEAR)
        event_span = (first_birthday + YEAR - 1, last_birthday)
    registry_start = event_span[0] if date_range[0] == MIN_DATE else date_range[0]
    registry_end = event_span[1] if date_range[1] == MAX_DATE else date_range[1]

    def compute_ages(dates: Array) -> Array:
        return np.where(has_birth, (dates - birth) // YEAR, np.nan)

    end_age = compute_ages(np.minimum(data["end"], registry_end))
    death_age = compute_ages(data["death"])
    follow_up = {
        "first_age": compute_ages(np.maximum(np.maximum(data["start"], registry_start), birth)),
        "last_age": np.minimum(end_age, death_age),
        "death_age": np.where(death_age <= end_age, death_age, np.nan),
    }
    return follow_up, sorted([registry_start // YEAR, registry_end // YEAR])
