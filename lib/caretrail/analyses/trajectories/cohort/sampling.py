"""A seeded sample of a registry's patients, which limits the duration of a large registry's null run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from caretrail.analyses.trajectories.cohort.random_draws import sample_patients
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.arrays import ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition
from caretrail.execution.thresholds import Workload
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.encoding import select_patients, unpack_ids
from caretrail.ingest.reading import Registry

MAX_UNSAMPLED_DIAGNOSES = 10_000_000
SAMPLE_DIAGNOSES = 4_000_000
MIN_SAMPLE_COHORT_SIZE = 50_000
MIN_SCALED_CUTOFF = 10


def get_sample_share(diagnosis_count: int, cohort_size: int) -> float:
    """Return the share of the patients that the null run uses. A small cohort needs a larger share."""
    if diagnosis_count <= MAX_UNSAMPLED_DIAGNOSES:
        return 1.0
    return min(max(SAMPLE_DIAGNOSES / diagnosis_count, MIN_SAMPLE_COHORT_SIZE / cohort_size), 1.0)


def sample_registry(
    registry: Registry[ValueMappings], share: float, seed: int, executor: Executor
) -> Registry[ValueMappings]:
    """Select each patient with probability `share`, depending only on their id and `seed`."""
    backend = executor.select_backend(Workload.DIAGNOSES, registry.event_count)
    # The holdout and stability draw from `seed` itself, and must be independent of this sample.
    partitions = backend.map_partitions(
        registry.partitions, partial(_sample_partition, share=share, seed=seed + 1)
    )
    return replace(registry, partitions=partitions, event_count=round(registry.event_count * share))


def scale_cutoffs(settings: TrajectorySettings, share: float) -> TrajectorySettings:
    """Scale the cut-offs by `share`, but not below `MIN_SCALED_CUTOFF`."""

    def scale_cutoff(cutoff: int) -> int:
        return max(round(cutoff * share), min(cutoff, MIN_SCALED_CUTOFF))

    by_length = {length: scale_cutoff(cutoff) for length, cutoff in settings.min_patients_by_length.items()}
    return settings.model_copy(
        update={"min_patients": scale_cutoff(settings.min_patients), "min_patients_by_length": by_length}
    )


def _sample_partition(arrays: ArrayDict, share: float, seed: int) -> Iterator[Partition]:
    is_sampled = sample_patients(unpack_ids(arrays), share, seed)
    yield Partition(select_patients(arrays, is_sampled), {})
