"""Apply the shared eligibility rules to prescriptions. Diagnoses come from the table of illnesses."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.tracking.cohort.date_encoding import MAX_DATE, MIN_DATE, decode_dates, encode_days
from caretrail.analyses.tracking.settings import TrackingSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.codes.parsing import ParsedCodes
from caretrail.cohort_flow import Exclusion, RowSelection
from caretrail.errors import InputError, format_setting
from caretrail.ingest.column_mapping import PATIENT_DATE_ROLES
from caretrail.ingest.eligibility.builder import build_eligibility
from caretrail.ingest.eligibility.criteria import Eligibility
from caretrail.ingest.eligibility.rules import DiagnosisRule
from caretrail.ingest.eligibility.settings import EligibilitySettings
from caretrail.ingest.encoding import NO_DAY, decode_role, unpack_ids
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.ingest.parsers.follow_up import INFINITE_DAY, FollowUp, convert_date_range
from caretrail.ingest.reading import Registry

if TYPE_CHECKING:
    from caretrail.analyses.tracking.cohort.illnesses import IllnessMappings
    from caretrail.analyses.tracking.cohort.prescriptions import PrescriptionMappings

_DIAGNOSIS_SETTINGS = ("require_diagnoses", "exclude_diagnoses")
_DATE_SETTINGS = ("eligible_from", "eligible_until", "prior_observation_days")


@dataclass(frozen=True)
class PrescriptionEligibility:
    """The rules, and what a task needs to apply them. Dates in `day_lookups` are days since 1970-01-01.

    `first_diagnoses` has the ids and first days of each `DiagnosisRule`, by its `array_name`.
    """

    eligibility: Eligibility
    follow_up: FollowUp
    day_lookups: ArrayDict
    first_diagnoses: dict[str, tuple[pa.Array, Array]]

    @property
    def exclusions(self) -> list[Exclusion]:
        hint = f"Check {format_setting('prior_observation_days')} and the patients' dates."
        gap = Exclusion("after_gap", "Rows after a gap in eligible time", hint)
        return [*self.eligibility.exclusions, gap]

    def select_rows(self, selection: RowSelection, arrays: ArrayDict) -> tuple[Array, Array]:
        """Exclude the ineligible rows, and return each patient's first and last eligible date, encoded.

        A patient's followed steps are consecutive, so only the first eligible period is used.
        """
        ids = unpack_ids(arrays)
        for name, (diagnosed_ids, days) in self.first_diagnoses.items():
            indices = pc.index_in(ids, diagnosed_ids).fill_null(-1).to_numpy()
            arrays = arrays | {name: np.append(days, INFINITE_DAY)[indices]}
        intervals = self.follow_up.decode_intervals(arrays, self.day_lookups)
        eligible_time = self.eligibility.find_eligible_time(arrays, intervals)
        day = decode_role(arrays, self.day_lookups, "date")
        eligible_time.exclude_rows(selection, arrays["patient"], day)
        periods = reduce(
            lambda left, right: left.compute_intersection(right)[0], eligible_time.periods_by_step.values()
        )
        patients, first_rows = np.unique(periods.patient, return_index=True)
        start = np.full(len(ids), NO_DAY)
        stop = np.full(len(ids), INFINITE_DAY)
        start[patients] = periods.start[first_rows]
        stop[patients] = periods.stop[first_rows]
        selection.exclude_rows("after_gap", day >= np.append(stop, INFINITE_DAY)[arrays["patient"]])
        first_date = np.where(start <= NO_DAY, MIN_DATE, encode_days(start))
        return first_date, np.where(stop >= INFINITE_DAY, MAX_DATE, encode_days(stop - 1))


def _convert_lookups_to_days(lookups: ArrayDict) -> ArrayDict:
    return lookups | {
        role: np.where(lookups[role] == MIN_DATE, NO_DAY, decode_dates(lookups[role])).astype(np.int32)
        for role in ("date", *PATIENT_DATE_ROLES)
        if role in lookups
    }


def _select_settings(settings: TrackingSettings, *names: str) -> EligibilitySettings:
    return EligibilitySettings.model_construct(**{name: getattr(settings, name) for name in names})


def _check_required_columns(
    settings: TrackingSettings,
    registry: "Registry[PrescriptionMappings]",
    illnesses: "Registry[IllnessMappings] | None",
) -> None:
    for name in (*_DATE_SETTINGS, *_DIAGNOSIS_SETTINGS):
        if not getattr(settings, name):
            continue
        prefix = f"{format_setting(name)} requires"
        if registry.mappings.date_span is None:
            raise InputError(f"{prefix} dated prescriptions. Check {format_setting('date_column')}.")
        if settings.axis.is_age and "birth_date" not in registry.roles:
            raise InputError(
                f"{prefix} dates of birth, to find the eligible ages. Check {format_setting('birth_column')}."
            )
        if name in _DIAGNOSIS_SETTINGS and (illnesses is None or "date" not in illnesses.roles):
            raise InputError(f"{prefix} {format_setting('illnesses')} with a column 'date'.")


def _find_first_diagnoses(
    eligibility: Eligibility, illnesses: "Registry[IllnessMappings]"
) -> dict[str, tuple[pa.Array, Array]]:
    rules = [rule for rule, _ in eligibility.criteria if isinstance(rule, DiagnosisRule)]
    partitions = list(illnesses.partitions.iter_data())
    ids = pa.concat_arrays(list(map(unpack_ids, partitions)))
    first_diagnoses = {}
    for rule in rules:
        days = np.concatenate(list(map(rule.find_first_days, partitions)))
        is_diagnosed = days != INFINITE_DAY
        first_diagnoses[rule.array_name] = ids.filter(is_diagnosed), days[is_diagnosed]
    return first_diagnoses


def build_prescription_eligibility(
    settings: TrackingSettings,
    registry: "Registry[PrescriptionMappings]",
    illnesses: "Registry[IllnessMappings] | None",
) -> PrescriptionEligibility | None:
    """Build the rules, or return None if there are none. `min_age` and `max_age` bound the steps instead."""
    _check_required_columns(settings, registry, illnesses)
    window = convert_date_range(settings.follow_up_start, settings.follow_up_end)
    span = window
    if registry.mappings.date_span and not settings.follow_up_start:
        span = int(decode_dates(np.array(registry.mappings.date_span))[0]), window[1]
    known_roles = frozenset(PATIENT_DATE_ROLES).intersection(registry.roles)
    follow_up = FollowUp(known_roles, frozenset(), span, DateResolution(), 0, [], window)
    day_lookups = _convert_lookups_to_days(registry.mappings.lookups)
    build_rules = partial(build_eligibility, follow_up=follow_up, row_noun="Rows")
    patient_settings = _select_settings(settings, "where", *_DATE_SETTINGS)
    no_diagnoses = ParsedCodes("labels", {})
    criteria = build_rules(patient_settings, registry.values, day_lookups, codes=no_diagnoses).criteria
    first_diagnoses = {}
    if illnesses and (settings.require_diagnoses or settings.exclude_diagnoses):
        diagnosis_rules = build_rules(
            _select_settings(settings, *_DIAGNOSIS_SETTINGS),
            illnesses.values,
            _convert_lookups_to_days(illnesses.mappings.lookups),
            codes=illnesses.mappings.parsed_codes,
        )
        criteria += diagnosis_rules.criteria
        first_diagnoses = _find_first_diagnoses(diagnosis_rules, illnesses)
    if not criteria:
        return None
    # With `at_index`, a required diagnosis counts from its own day, so a step that starts then is complete.
    eligibility = Eligibility(criteria, at_index=True)
    return PrescriptionEligibility(eligibility, follow_up, day_lookups, first_diagnoses)
