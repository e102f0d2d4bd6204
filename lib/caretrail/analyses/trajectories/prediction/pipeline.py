"""Match histories to the clusters of a saved result, and predict their next diagnoses."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from caretrail.analyses.context import (
    AnalysisOutput,
    InputTable,
    RunContext,
    extract_parts,
    run_analysis,
    select_paths,
)
from caretrail.analyses.trajectories.clustering.trie_query import TrieQuery, match_histories
from caretrail.analyses.trajectories.cohort.flow import tabulate_flow
from caretrail.analyses.trajectories.cohort.selection import store_histories
from caretrail.analyses.trajectories.prediction.inputs import (
    apply_saved_categories,
    build_history_table,
    read_histories,
)
from caretrail.analyses.trajectories.prediction.model import PredictionModel
from caretrail.analyses.trajectories.prediction.result import PredictionMetadata, PredictionResult
from caretrail.analyses.trajectories.prediction.schema import MATCHED_CLUSTERS, NEXT_DIAGNOSES
from caretrail.analyses.trajectories.prediction.settings import (
    REJECTED_DIAGNOSIS_SETTINGS,
    PredictionSettings,
)
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.arrays import ArrayDict
from caretrail.cohort_flow import Exclusion
from caretrail.config.study_file import resolve_settings
from caretrail.errors import InputError, format_setting
from caretrail.execution.partitions import Partition
from caretrail.execution.thresholds import Workload
from caretrail.ingest.encoding import unpack_ids
from caretrail.ingest.layouts.omop import uses_concept_ids
from caretrail.storage.path import PathLike

_ROWS_PER_FILE = 1_000_000
_UNSEEN_CODE = Exclusion("rare_code", "Diagnoses of a disease that the result lacks", "Check the codes.")


def predict(
    result: TrajectoryResult | PathLike,
    events: InputTable | None = None,
    patients: InputTable | None = None,
    *,
    config: PathLike | None = None,
    **settings: object,
) -> PredictionResult:
    """Match histories to clusters and predict their next diagnoses. For research, not for clinical care.

    Parameters
    ----------
    result
        The result of `find_trajectories`, or its directory.
    events, patients
        The histories so far, as for `find_trajectories`. For one patient, pass `history` and `stratum`.
    config
        A study file. Keyword arguments override it.
    **settings
        `history=["410", "414+428"]`, `stratum="male"`, `top=10`, and the settings for input and execution.

    Returns
    -------
    PredictionResult
        The tables `next_diagnoses` and `matched_clusters`.
    """
    saved = TrajectoryResult.from_result(result)
    if "next_steps" not in saved.tables:
        raise InputError("Predictions need the table next_steps in the result. Run the trajectories again.")
    inputs = {"events": events, "patients": patients}
    resolved = resolve_settings(PredictionSettings, "predict", config, settings | select_paths(inputs))
    if unused := resolved.model_fields_set.intersection(REJECTED_DIAGNOSIS_SETTINGS):
        raise InputError(f"{format_setting(min(unused))} selects a cohort, and does not apply to prediction.")
    has_table = events is not None or bool(resolved.events and not resolved.history)
    if has_table == bool(resolved.history):
        raise InputError(f"Pass either a table of events or one patient's {format_setting('history')}.")
    if resolved.history:
        inputs = {"events": build_history_table(resolved, saved), "patients": None}
        resolved = resolved.model_copy(update={"patients": None, "events": None, "quiet": True})
    elif resolved.stratum:
        raise InputError(f"{format_setting('stratum')} applies only to history, not to a table of events.")
    return run_analysis(PredictionResult, resolved, inputs, partial(_run_prediction, saved=saved), [saved])


def _predict_partition(
    histories: ArrayDict, model: PredictionModel, strata: list[str], disease_names: list[str], top: int
) -> Iterator[Partition]:
    """Yield the Parquet parts of `next_diagnoses`."""
    ids = unpack_ids(histories)
    batch_size = _ROWS_PER_FILE // top
    for start in range(0, len(ids), batch_size):
        patients = np.arange(start, min(start + batch_size, len(ids)))
        patient_strata = histories["strata"][patients]
        predictions, _ = model.predict_codes(histories, patients, histories["offsets"][patients + 1], top)
        row, rank = np.nonzero(predictions[..., 1] * model.has_transitions[patient_strata, None])
        code, probability, days, node = predictions[row, rank].T
        clusters = np.append(model.node_clusters, -1)[node.astype(int)]
        columns = {
            "stratum": pa.array(strata).take(patient_strata[row]),
            "patient_id": ids.take(patients[row]),
            "rank": rank + 1,
            "code": pa.array(model.codes).take(code.astype(int)),
            "name": pa.array(disease_names).take(code.astype(int)),
            "probability": probability,
            "days": days,
            "cluster": pa.array(clusters, mask=clusters < 0),
        }
        yield Partition({"parquet": NEXT_DIAGNOSES.serialize_part(columns)}, {})


def _run_prediction(context: RunContext[PredictionSettings], saved: TrajectoryResult) -> AnalysisOutput:
    executor = context.executor
    strata = list(saved.run["strata"])
    registry, rules = read_histories(context, saved)
    with context.progress.track_stage("histories", "Building the histories"):
        model = PredictionModel.from_tables(saved.read_arrow, strata, rules.gaps)
        rules = model.adapt_rules(rules, registry.mappings.categories)
        is_overridden = context.settings.model_fields_set & {"groups", "code_system", "atc_level"}
        # With concept ids, the saved `code_values` are not the input's source values.
        if not is_overridden and not uses_concept_ids(saved.run["code_system"]):
            rules = apply_saved_categories(rules, saved, model.codes)
        histories = store_histories(registry, rules, executor)
        flow = tabulate_flow(histories.sum_summaries(), rules, _UNSEEN_CODE)
    with context.progress.track_stage("predict", "Predicting"):
        backend = executor.select_backend(Workload.DIAGNOSES, registry.event_count)
        names = saved.read_arrow("diseases")["name"].to_pylist()
        predict_diagnoses = partial(
            _predict_partition, model=model, strata=strata, disease_names=names, top=context.settings.top
        )
        # Subclusters are not reported, so each cluster is also its only subcluster.
        node_groups = np.column_stack([model.node_clusters] * 2).astype(np.int32)
        cluster_ids = np.arange(model.node_clusters.max() + 1)
        query = TrieQuery(strata, *model.contexts[:2], node_groups, cluster_ids, rules.gaps)
        match_clusters = partial(match_histories, query=query)
        tables = {
            table.name: extract_parts(backend.map_partitions(histories, task), table, executor)
            for table, task in ((NEXT_DIAGNOSES, predict_diagnoses), (MATCHED_CLUSTERS, match_clusters))
        }
    metadata = PredictionMetadata(
        inputs=registry.fingerprints,
        notes=registry.mappings.notes,
        cohort_flow=flow,
        clustering=saved.run["clustering"],
    )
    return AnalysisOutput(metadata, dict(tables))
