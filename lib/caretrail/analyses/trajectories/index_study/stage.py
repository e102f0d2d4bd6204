"""The index study from end to end: match, choose what to compare, compare, and describe the arms."""

from caretrail.analyses.context import extract_parts
from caretrail.analyses.trajectories.index_study import design, schema
from caretrail.analyses.trajectories.index_study.characteristics import Histograms, tabulate_characteristics
from caretrail.analyses.trajectories.index_study.comparisons import compare_arms
from caretrail.analyses.trajectories.index_study.matching import match_comparators
from caretrail.analyses.trajectories.index_study.metadata import IndexStudyMetadata
from caretrail.analyses.trajectories.index_study.sequences import choose_hypotheses
from caretrail.analyses.trajectories.mortality.coverage import find_death_coverage
from caretrail.analyses.trajectories.study import StageOutput, Study
from caretrail.execution.thresholds import Workload
from caretrail.results.result import StoredTables
from caretrail.results.schema import build_table


def _split_by_stratum(histograms: Histograms, names: list[str]) -> dict[str, Histograms]:
    """Return the pooled histograms, and then those of each stratum that has a matched set."""
    strata = sorted(set(histograms.strata.tolist()))
    return {schema.POOLED_STRATUM: histograms} | {
        names[stratum]: histograms.select_strata([stratum]) for stratum in strata
    }


def run_stage(study: Study) -> StageOutput:
    settings = study.context.settings
    executor = study.context.executor
    track_stage = study.context.progress.track_stage
    cohort = study.cohort
    if not settings.index or not settings.comparators:
        return StageOutput({})
    if reason := design.get_input_skip_reason(cohort.rules.follow_up):
        return StageOutput({}, IndexStudyMetadata(skipped=reason))

    backend = executor.select_backend(Workload.DIAGNOSES, study.registry.event_count)
    with track_stage("comparators", "Matching comparators"):
        coverage = find_death_coverage(study)
        death_years = coverage.years if coverage else None
        rules = design.build_matching_rules(study.registry, cohort.rules, settings, death_years)
        shards, flow = match_comparators(study.registry.partitions, rules, backend)
    if reason := design.get_matching_skip_reason(flow):
        return StageOutput({}, IndexStudyMetadata(skipped=reason))

    with track_stage("index_outcomes", "Comparing with the comparators"):
        histograms = _split_by_stratum(Histograms.from_shards(shards, rules), cohort.strata)
        member_count = flow["index_patients"] + flow["comparators"]
        hypotheses = choose_hypotheses(shards, cohort.rules, settings, member_count, executor)
        tables: StoredTables = {
            **compare_arms(shards, hypotheses, histograms, cohort, settings.fdr, backend),
            **build_table(
                schema.INDEX_CHARACTERISTICS, tabulate_characteristics(histograms, rules, cohort.codes)
            ),
            schema.MATCHED_SETS.name: extract_parts(shards, schema.MATCHED_SETS, executor),
        }
    metadata = design.describe_design(study.registry, rules, death_years) | flow
    metadata["sequence_error"] = hypotheses.error
    return StageOutput(tables, metadata)
