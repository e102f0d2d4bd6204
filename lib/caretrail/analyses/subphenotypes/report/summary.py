"""The text summary of a result."""

from caretrail.analyses.subphenotypes.report import findings
from caretrail.analyses.subphenotypes.report.contrasts import find_contrasts
from caretrail.analyses.subphenotypes.report.released import ReleasedResult
from caretrail.analyses.subphenotypes.report.verdict import build_verdict

_MAX_CONTRASTS = 3


def format_summary(released: ReleasedResult) -> str:
    verdict = build_verdict(released)
    lines = []
    if verdict.headline:
        lines += [verdict.headline, *findings.describe_k_stability(released), *verdict.details, ""]
    lines.append(f"{released.patient_count} complete stays, at a threshold of {released.threshold:g}.")
    lines += findings.describe_clustering(released, verdict.cluster_noun)
    lines += findings.describe_cluster_stability(released)
    lines += ["", f"{verdict.cluster_noun:<12}{'patients':>12}  distinguished by"]
    contrasts = {str(cluster): entries for cluster, entries in find_contrasts(released).items()}
    for cluster, size in released.pooled_sizes.text.to_numpy():
        differences = [
            f"{'more' if contrast.is_higher else 'less'} {contrast.feature}"
            for contrast in contrasts.get(cluster, [])[:_MAX_CONTRASTS]
        ]
        lines.append(f"{cluster:<12}{size:>12}  {'; '.join(differences)}".rstrip())
    if adjusted := findings.describe_adjusted_outcome(released, verdict):
        lines += ["", *adjusted]
    if notes := findings.list_notes(released):
        lines += ["", *notes]
    return "\n".join([*lines, *released.flow_lines, "", released.policy.describe_rule()])
