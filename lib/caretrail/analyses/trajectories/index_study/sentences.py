"""The index study's findings and methods, in sentences that use only released values."""

from collections.abc import Iterator, Mapping

from caretrail.analyses.trajectories.index_study import schema
from caretrail.analyses.trajectories.index_study.figures import select_pooled_estimates
from caretrail.analyses.trajectories.index_study.metadata import IndexStudyMetadata
from caretrail.analyses.trajectories.index_study.released import ReleasedStudy
from caretrail.analyses.trajectories.metadata import TrajectoryMetadata


def _join_words(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _format_ratio(row: Mapping[str, str]) -> str:
    return f"{row['hr']} (95% CI {row['lower']} to {row['upper']})"


def describe_arms(metadata: IndexStudyMetadata, study: ReleasedStudy) -> str:
    index_count = study.policy.format_count(metadata["index_patients"])
    return f"{index_count} index patients and {study.format_comparators(metadata['comparators'])} comparators"


def describe_surveillance(study: ReleasedStudy) -> str:
    """Warn that closer observation raises every ratio, and give the median ratio as a measure of that."""
    text = "Index patients are usually seen more often, which raises the ratio of every diagnosis."
    return f"{text} The median ratio of all diseases is {study.median_ratio}." if study.median_ratio else text


def iter_findings(study: ReleasedStudy, index_name: str, arms_text: str) -> Iterator[str]:
    outcomes = study.outcomes.filter_rows(stratum=schema.POOLED_STRATUM)
    text = f"After {index_name}, {arms_text} were compared"
    if not outcomes:
        yield f"{text}, and no outcome has enough events to report."
        return
    raised_count = len(outcomes.filter_rows(raised=True))
    verb = "was" if raised_count == 1 else "were"
    yield f"{text}: {raised_count:,} of {len(outcomes):,} reported outcomes {verb} raised."
    estimates = select_pooled_estimates(outcomes)
    diseases = estimates.select_rows(estimates.text["outcome"] != schema.DEATH).filter_rows(raised=True)
    phrases = [f"{_format_ratio(row)} for {row['name']}" for row in diseases.select_rows(slice(1))]
    phrases += [f"{_format_ratio(row)} for death" for row in estimates.filter_rows(outcome=schema.DEATH)]
    if phrases:
        yield f"The hazard ratio was {', and '.join(phrases)}."
    if diseases:
        yield describe_surveillance(study)


def describe_matching(metadata: IndexStudyMetadata, study: ReleasedStudy) -> str:
    format_count = study.policy.format_count
    text = (
        f"The comparators are {study.format_comparators(metadata['distinct_comparators'])} distinct people, "
        "each of whom can be in several sets. "
        f"Censored at their own index diagnosis: {format_count(metadata['censored_comparators'])}. "
        f"Sets with fewer comparators than requested: {format_count(metadata['incomplete_sets'])}."
    )
    if study.policy.is_active:
        text += (
            " Numbers of comparators are rounded more coarsely, so that they do not reveal the other arm's."
        )
    return text


def describe_methods(metadata: IndexStudyMetadata, run: TrajectoryMetadata, index_name: str) -> str:
    settings = run["settings"]
    variables = _join_words(metadata["matched_on"])
    ends = ["death", "the end of continuous observation"]
    if settings["index_days_after"] is not None:
        ends.append(f"day {settings['index_days_after']:,}")
    kind = "primary diagnosis" if run["primary_only"] else "diagnosis"
    sentences = [
        f"The index date was that of a patient's first recorded {kind} of {index_name}, if it fell in their "
        "eligible time.",
        f"For each index patient, we drew up to {settings['comparators']} of those who were eligible and "
        f"free of the index disease on that date (seed {settings['seed']})"
        + (f", matched exactly on {variables}." if variables else "."),
        "A comparator could be in several sets, and was censored at their own index diagnosis.",
        f"Follow-up ran from the index date to the first of {_join_words(ends)}.",
        "Diagnoses up to and on the index date were baseline.",
        "Each hazard ratio comes from Cox regression stratified by matched set, with Efron's method for "
        "ties, among those free of the outcome at baseline.",
        "Its variance allows for comparators who are in several sets.",
        "Sequences were mined in both arms pooled, and the completion of each was analysed as an outcome.",
        "P-values are from a binomial test of the index patients' share of the events, and the false "
        f"discovery rate was controlled at {settings['fdr']:g} by Benjamini and Hochberg's method.",
        "The ratios are not adjusted for other baseline diseases, or for how often patients are seen.",
        *metadata["remarks"],
    ]
    if metadata["death_years"]:
        sentences.append("Death was analysed in the sets whose index date is in the years that deaths cover.")
    return " ".join(sentences)
