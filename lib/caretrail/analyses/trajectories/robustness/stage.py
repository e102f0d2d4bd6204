"""The last stage of a run: calibrate on negative controls, and run and compare the sensitivity variants."""

from caretrail.analyses.trajectories.robustness.calibration import calibrate_study, match_controls
from caretrail.analyses.trajectories.robustness.comparison import compare_analyses, merge_strata
from caretrail.analyses.trajectories.robustness.metadata import RobustnessMetadata
from caretrail.analyses.trajectories.robustness.variants import (
    describe_changes,
    extract_main_analysis,
    run_variant,
)
from caretrail.analyses.trajectories.study import StageOutput, Study
from caretrail.results.result import StoredTables


def run_stage(study: Study) -> StageOutput:
    context = study.context
    settings = context.settings
    tables: StoredTables = {}
    metadata: RobustnessMetadata = {}
    if settings.negative_controls:
        with context.progress.track_stage("negative_controls", "Calibrating on negative controls"):
            controls = match_controls(settings.negative_controls, study.registry.mappings)
            tables |= calibrate_study(study, controls.codes)
        metadata["controls"] = controls.codes
        metadata["unmatched_controls"] = controls.unmatched_entries
    if settings.sensitivity:
        analyses = [extract_main_analysis(study)]
        for number, name in enumerate(settings.sensitivity, 1):
            label = f"Running variant {number} of {len(settings.sensitivity)}"
            with context.progress.track_stage(f"variant_{number}", label):
                analyses.append(run_variant(context, name))
        tables |= compare_analyses(analyses)
        changes = {name: describe_changes(settings, name) for name in settings.sensitivity}
        metadata["variants"] = [
            {
                "name": analysis.name,
                "changes": changes.get(analysis.name, ""),
                "stratum_sizes": analysis.stratum_sizes,
            }
            for analysis in analyses
        ]
        metadata["strata"] = {
            name: {"title": stratum.title, "patients": stratum.patients}
            for name, stratum in merge_strata(analyses).items()
        }
    return StageOutput(tables, metadata or None)
