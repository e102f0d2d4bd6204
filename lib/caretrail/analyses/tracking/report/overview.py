"""The report's first screen: who was studied, and the findings that the verdicts support."""

from caretrail.analyses.tracking.cohort.panel import NO_PRESCRIPTION
from caretrail.analyses.tracking.report import verdicts
from caretrail.analyses.tracking.report.clusters import exclude_states, list_clusters
from caretrail.analyses.tracking.report.released import ReleasedTracking
from caretrail.analyses.tracking.time_axis import TimeAxis
from caretrail.reporting.cohort_flow import describe_exclusions
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.report import Overview
from caretrail.reporting.svg import truncate_text
from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE

SIMILARITIES = {
    "cosine": "Cosine",
    "euclidean": "Euclidean",
    "jaccard": "Jaccard",
    "generalised-jaccard": "Generalised Jaccard",
}
_MAX_DESCRIBED = 3
_MAX_NAME_LENGTH = 50


def describe_cohort(released: ReleasedTracking) -> str:
    totals = released.totals
    text = f"{totals['patients']} patients"
    if totals["ages"]:
        text += f" at {released.axis.noun}s {totals['ages']}{released.axis.qualifier}"
    if totals["years"]:
        text += f", in a registry covering {totals['years']}"
    return f"{text}."


def describe_missing_trajectories(released: ReleasedTracking) -> str:
    min_size = released.settings["min_cluster_size"]
    if min_size <= released.policy.min_count:
        return "No link between clusters is large enough to report."
    return (
        f"No two clusters of {min_size:,} or more patients have a link large enough to report. "
        "For a small cohort, lower min_cluster_size."
    )


def _select_supported_links(released: ReleasedTracking) -> ReleasedTable:
    """Return the links between two clusters, at the ages whose links have structure."""
    links = released.links.values
    structure_ages = verdicts.list_ages_with_verdict(released, "links", STRUCTURE)
    joins_clusters = (links["cluster"] > NO_PRESCRIPTION) & (links["next_cluster"] > NO_PRESCRIPTION)
    return released.links.select_rows(joins_clusters & links["age"].isin(structure_ages))


def rank_trajectories(released: ReleasedTracking) -> ReleasedTable:
    """Put first the trajectories that have a supported link."""
    structure_ages = set(verdicts.list_ages_with_verdict(released, "links", STRUCTURE))
    supported_names = set(_select_supported_links(released).text["trajectory"])
    link_ages = released.links.values.groupby("trajectory")["age"].agg(frozenset)
    names = released.trajectories.text["trajectory"]
    return released.trajectories.add_labels(
        is_supported=[name in supported_names for name in names],
        support=[f"{len(link_ages[name] & structure_ages)} of {len(link_ages[name])}" for name in names],
    ).sort_rows("-is_supported")


def _describe_trajectory(
    trajectory: dict[str, str], links: ReleasedTable, link_noun: str, axis: TimeAxis
) -> str:
    """Describe `trajectory` and the largest of its `links`, each of which is a `link_noun`."""
    name = trajectory["trajectory"]
    drugs = truncate_text(trajectory["leading_drugs"], _MAX_NAME_LENGTH) or "no drug frequent enough to name"
    first_age, last_age = trajectory["first_age"], trajectory["last_age"]
    ages = f"{axis.noun} {first_age}" if first_age == last_age else f"{axis.noun}s {first_age} to {last_age}"
    text = f"Trajectory {name} ({drugs}) has {trajectory['patients']} patients with a prescription at {ages}."
    for link in links.filter_rows(trajectory=name).sort_rows("-patients"):
        is_stopped = int(link["next_cluster"]) == NO_PRESCRIPTION
        outcome = "had no prescription" if is_stopped else "were in its next cluster"
        return (
            f"{text} Its largest {link_noun} is from {axis.noun} {link['age']}: a {axis.step} later, "
            f"{link['share']} of {link['source_patients']} patients {outcome}."
        )
    return text


def _describe_trajectories(released: ReleasedTracking) -> list[str]:
    trajectories = rank_trajectories(released)
    links = exclude_states(released.links)
    link_noun = "link out of a cluster"
    noun = released.axis.noun
    if structure_ages := verdicts.list_ages_with_verdict(released, "links", STRUCTURE):
        trajectories = trajectories.filter_rows(is_supported=True)
        links = _select_supported_links(released)
        link_noun = "such link"
        opening = f"Clusters persist from {noun} to {noun} more than by chance"
    elif verdicts.list_ages_with_verdict(released, "links", NO_STRUCTURE):
        return [
            f"Clusters do not persist from {noun} to {noun} more than by chance, so no trajectory is "
            "supported."
        ]
    else:
        opening = f"The links between {noun}s were not tested against chance"
    if not len(released.trajectories):
        return [f"{opening}. {describe_missing_trajectories(released)}"]
    if not len(trajectories):
        return [f"{opening}, but no reported link joins two clusters at the {noun}s where they do."]
    count = len(trajectories)
    trajectory_noun = "cluster-trajectory" if count == 1 else "cluster-trajectories"
    scope = f"At the {noun}s where they do, links between clusters" if structure_ages else "They"
    largest = trajectories.select_rows(slice(_MAX_DESCRIBED))
    descriptions = [
        _describe_trajectory(trajectory, links, link_noun, released.axis) for trajectory in largest
    ]
    return [f"{opening}. {scope} form {count:,} {trajectory_noun}.", *descriptions]


def _describe_clusters(released: ReleasedTracking) -> list[str]:
    """Describe the clusters of the largest age that has structure, or of any age if none was tested."""
    ages = released.ages
    noun = released.axis.noun
    if structure_ages := verdicts.list_ages_with_verdict(released, "clusters", STRUCTURE):
        ages = ages.select_rows(ages.values["age"].isin(structure_ages))
    elif verdicts.list_ages_with_verdict(released, "clusters", NO_STRUCTURE):
        return ["The clusters are no more distinct than those of independent drugs or of one mix of drugs."]
    age = next(iter(ages.sort_rows("-patients")))
    clusters = list_clusters(exclude_states(released.clusters.filter_rows(age=int(age["age"]))))
    if not clusters:
        return [f"At {noun} {age['age']}, no cluster is large enough to list."]
    largest = ", ".join(
        f"{truncate_text(cluster.top_drug, _MAX_NAME_LENGTH) or 'unnamed'} "
        f"({cluster.patient_count:,} patients)"
        for cluster in clusters[:_MAX_DESCRIBED]
    )
    text = (
        f"At {noun} {age['age']}, {age['patients']} patients had a prescription. By most frequent drug, the "
        f"largest {'cluster is' if len(clusters) == 1 else 'clusters are'} {largest}."
    )
    if score := released.totals["silhouette"]:
        text += f" The mean silhouette over {noun}s is {score}, on a scale from −1 to 1."
    return [text]


def _list_findings(released: ReleasedTracking) -> list[str]:
    if not len(released.ages):
        return [f"No {released.axis.noun} has enough patients to report."]
    observed = set() if released.verdicts is None else set(released.verdicts.text.to_numpy().ravel())
    if NO_STRUCTURE in observed and STRUCTURE not in observed:
        return [
            "No structure was found. Clustering divides any patients, so the clusters and trajectories below "
            "are not evidence of distinct or lasting treatments."
        ]
    findings = _describe_trajectories(released) + _describe_clusters(released)
    return findings + verdicts.format_k_stability(released)


def build_overview(released: ReleasedTracking) -> Overview:
    settings = released.settings
    method = "k-means"
    if settings["method"] == "mcl":
        similarity = SIMILARITIES[settings["similarity"]]
        method = f"MCL on networks ({similarity} similarity ≥ {settings['threshold']:g})"
    clustering = f"Their prescriptions were clustered at each {released.axis.noun} by {method}."
    return Overview(
        cohort=f"{describe_cohort(released)} {clustering}",
        exclusions=describe_exclusions(released.flow, "rows"),
        findings=_list_findings(released) + verdicts.format_convergence(released),
        null_run=" ".join(verdicts.format_verdicts(released)) or "None was run, so nothing here is tested.",
    )
