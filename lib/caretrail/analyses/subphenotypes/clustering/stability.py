"""Consensus clustering of a distance matrix, by each algorithm and for each k (section 3.5 of Oh et al.)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import Array
from caretrail.clustering.consensus import Consensus, ConsensusPlan, find_elbow, run_consensus_clustering
from caretrail.reporting.released_table import Row


@dataclass(frozen=True)
class ConsensusGrid:
    """One distance's consensus by algorithm and k. There is no k if all patients are identical."""

    patient_count: int
    by_algorithm: dict[str, dict[int, Consensus]]

    @classmethod
    def from_matrix(cls, matrix: Array, settings: SubphenotypeSettings) -> Self:
        """Cluster `matrix`, with k capped at the number of distinct rows and at the size of a subsample."""
        row_hashes = matrix @ np.random.default_rng(0).integers(1 << 40, size=len(matrix))
        max_k = min(len(np.unique(row_hashes)), int(settings.subsample_share * len(matrix) + 1e-9))
        requested_ks = {*range(2, settings.max_clusters + 1), settings.clusters or 2}
        ks = sorted({min(k, max_k) for k in requested_ks})
        plan = ConsensusPlan(
            ks, settings.subsamples, settings.subsample_share, settings.starts, settings.seed
        )
        by_algorithm = {
            algorithm: run_consensus_clustering(matrix, algorithm, plan) if max_k > 1 else {}
            for algorithm in settings.algorithms
        }
        return cls(len(matrix), by_algorithm)

    def find_elbow(self, algorithm: str) -> int:
        scores = {k: consensus.scores["ari"] for k, consensus in self.by_algorithm[algorithm].items()}
        return find_elbow(scores) if scores else 1

    def get_consensus(self, algorithm: str, max_k: int) -> Consensus | None:
        """Return the consensus with the largest k that is at most `max_k`."""
        ks = [k for k in self.by_algorithm[algorithm] if k <= max_k]
        return self.by_algorithm[algorithm][max(ks)] if ks else None

    def get_labels(self, algorithm: str, max_k: int) -> Array:
        consensus = self.get_consensus(algorithm, max_k)
        return consensus.labels if consensus else np.ones(self.patient_count, np.int64)

    def list_scores(self, **constant_columns: object) -> list[Row]:
        """Return a row of the `stability` table for each algorithm and k."""
        rows = []
        for algorithm, consensus_by_k in self.by_algorithm.items():
            elbow = self.find_elbow(algorithm)
            previous_area = 0.0
            for k, consensus in consensus_by_k.items():
                area_gain = (consensus.scores["area"] - previous_area) / (previous_area or 1)
                previous_area = consensus.scores["area"]
                row = {"algorithm": algorithm, "k": k, "area_gain": area_gain, "elbow": k == elbow}
                rows.append(constant_columns | row | consensus.scores)
        return rows
