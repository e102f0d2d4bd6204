"""Read the input tables for a run, and describe them for `caretrail check`."""

from typing import NamedTuple

from caretrail.analyses.context import RunContext
from caretrail.analyses.tracking.clustering.networks import Network
from caretrail.analyses.tracking.cohort.eligibility import build_prescription_eligibility
from caretrail.analyses.tracking.cohort.exclusions import PATIENT_STEPS
from caretrail.analyses.tracking.cohort.illnesses import (
    Illnesses,
    decode_illnesses,
    find_illness_origins,
    join_illnesses,
    open_illnesses,
    read_illnesses,
)
from caretrail.analyses.tracking.cohort.prescriptions import (
    PrescriptionMappings,
    open_prescriptions,
    read_prescriptions,
)
from caretrail.analyses.tracking.cohort.selection import Cohort, select_cohort
from caretrail.analyses.tracking.limits import check_comparison_size, check_profile_count, needs_graphframes
from caretrail.analyses.tracking.settings import TrackingSettings
from caretrail.errors import InputError, format_setting
from caretrail.ingest.code_names import read_code_names
from caretrail.ingest.description import CheckSections, describe_columns, describe_dates, describe_sexes
from caretrail.ingest.partitioning import fits_in_driver
from caretrail.ingest.reading import Registry
from caretrail.reporting.cohort_flow import format_flow_lines
from caretrail.reporting.disclosure import DisclosurePolicy


class TrackingInputs(NamedTuple):
    registry: Registry[PrescriptionMappings]
    cohort: Cohort
    illnesses: Illnesses | None
    drug_names: dict[str, str]  # by the `normalize_label` of the code

    @property
    def illness_names(self) -> dict[str, str]:
        return self.illnesses.registry.mappings.names if self.illnesses else {}


def read_inputs(context: RunContext[TrackingSettings]) -> TrackingInputs:
    """Read the tables, select the cohort, and check it against the size limits."""
    settings = context.settings
    axis = settings.axis
    if axis.origin == "illness" and context.inputs["illnesses"] is None:
        raise InputError(f"time_origin = illness requires {format_setting('illnesses')}.")
    with context.progress.track_stage("start", "Opening the input and preparing Spark"):
        sources = open_prescriptions(context)
        illness_table = context.inputs["illnesses"]
        illness_sources = None if illness_table is None else open_illnesses(illness_table, context)
        context.executor.prepare_session(is_small=fits_in_driver(sources))
    with context.progress.track_stage("read", "Reading and checking the registry"):
        registry = read_prescriptions(sources, context)
        drug_names = {}
        if (name_table := settings.drug_names or registry.values.sources["events"].vocabulary) is not None:
            drug_names = read_code_names(name_table, registry.mappings.drugs, settings, context.executor)
        illness_registry = read_illnesses(illness_sources, context) if illness_sources else None
    with context.progress.track_stage("counts", f"Counting prescriptions by {axis.noun}"):
        illness_rows = decode_illnesses(illness_registry, context.executor) if illness_registry else None
        illness_origins = None
        if illness_rows and axis.origin == "illness":
            illness_origins = find_illness_origins(illness_rows, axis.index_codes)
        eligibility = build_prescription_eligibility(settings, registry, illness_registry)
        cohort = select_cohort(registry, settings, context.executor, illness_origins, eligibility)
        illnesses = join_illnesses(cohort, illness_rows, axis) if illness_rows else None
        for group in cohort.panel.age_groups:
            check_profile_count(group.profiles, f"{axis.title} {group.age}", settings)
        if settings.compare:
            check_comparison_size(cohort.panel, settings)
    return TrackingInputs(registry, cohort, illnesses, drug_names)


def describe_inputs(context: RunContext[TrackingSettings]) -> CheckSections:
    settings = context.settings
    axis = settings.axis
    registry, cohort, illnesses, _ = read_inputs(context)
    groups = cohort.panel.nonempty_groups
    if settings.method == "mcl":
        for group in groups:
            network, _ = Network.from_profiles(group.profiles, settings.similarity)
            needs_graphframes(network, group.age, settings, context.executor)  # Raises if it is too large.
    policy = DisclosurePolicy(settings.small_count)
    # Exact pairs would determine the number of profiles, which may be the number of patients.
    profile_counts = [policy.sum_counts([len(group.profiles)]) for group in groups]
    pair_count = sum(count * (count - 1) // 2 for count in profile_counts)
    ages = [group.age for group in groups if len(group.patients) >= policy.min_count]
    age_range = f" at {axis.noun}s {ages[0]} to {ages[-1]}{axis.qualifier}" if ages else ""
    sections = {
        "Columns": list(describe_columns(registry.values.sources)),
        "Dates": list(describe_dates(registry.values)),
        "Codes": [f"The cohort has {len(cohort.drugs):,} drugs."],
        "Sex": list(describe_sexes(registry.values, policy.min_count)),
        "Left out": format_flow_lines(cohort.flow, policy, PATIENT_STEPS)[2:],
        "Work": [
            f"Cohort: {policy.format_count(len(cohort.ids))} patients{age_range}.",
            f"Pairs of distinct profiles to compare: about {pair_count:,}.",
            f"The largest {axis.noun} has {policy.format_count(max(profile_counts))} profiles, and "
            f"{format_setting('max_profiles')} is {settings.max_profiles:,}.",
        ],
    }
    if illnesses:
        sections["Columns"] += describe_columns(illnesses.registry.values.sources)
        sections["Codes"].append(illnesses.registry.mappings.note)
    return sections
