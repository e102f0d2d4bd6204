"""The review file: split, merge and name clusters, as the paper's authors did manually."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from caretrail.arrays import Array
from caretrail.config.settings import Settings
from caretrail.config.study_file import read_toml
from caretrail.errors import InputError, suggest_name
from caretrail.ingest.parsers.labels import normalize_label

ClusterNames = dict[int, str]
_Reference = int | str
"""A cluster's number, or one of its trajectories, such as "410 > 428"."""
_Name = Annotated[str, Field(min_length=1, max_length=200)]


class _Edit(Settings):
    stratum: str


class _Split(_Edit):
    cluster: _Reference
    subclusters: tuple[int, ...] = ()
    trajectories: tuple[str, ...] = ()
    name: _Name | None = None

    @model_validator(mode="after")
    def _require_members(self) -> Self:
        if not self.subclusters and not self.trajectories:
            raise ValueError("A split requires subclusters or trajectories")
        return self


class _Merge(_Edit):
    clusters: list[_Reference] = Field(min_length=2)
    name: _Name | None = None


class _Naming(_Edit):
    cluster: _Reference
    name: _Name


class Review(Settings):
    """A review file. Cluster numbers are valid only for the run whose fingerprint is `clustering`."""

    clustering: str | None = None
    split: tuple[_Split, ...] = ()
    merge: tuple[_Merge, ...] = ()
    name: tuple[_Naming, ...] = ()

    @classmethod
    def from_path(cls, path: str | None) -> Self:
        values = read_toml(path) if path else {}
        try:
            return cls.from_values(values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def _format_error(cls, details: Mapping[str, Any]) -> str:
        location = " ".join(str(part + 1 if isinstance(part, int) else part) for part in details["loc"][:3])
        if details["type"] == "extra_forbidden":
            key = details["loc"][-1]
            other_keys = {*cls.model_fields, *_Split.model_fields, *_Merge.model_fields} - {key}
            return f"{location} is not a valid key.{suggest_name(key, other_keys)}"
        message = details["msg"].removeprefix("Value error, ")
        return f"{location}: {message}." if location else f"{message}."

    @model_validator(mode="after")
    def _require_fingerprint(self) -> Self:
        references = [split.cluster for split in self.split] + [naming.cluster for naming in self.name]
        references += [cluster for merge in self.merge for cluster in merge.clusters]
        references += [subcluster for split in self.split for subcluster in split.subclusters]
        if self.clustering is None and any(isinstance(reference, int) for reference in references):
            raise ValueError(
                "Cluster numbers change with the data and the settings, so start the file with "
                'clustering = "...", as the report gives it under Methods. Or identify each cluster by a '
                'trajectory, such as "410 > 428"'
            )
        return self

    @property
    def edits(self) -> list[_Edit]:
        return [*self.split, *self.merge, *self.name]

    def check_clustering(self, fingerprint: str, strata: list[str]) -> None:
        if self.clustering not in (None, fingerprint):
            raise InputError(
                f"The review file is for clustering {self.clustering}, and this run's is {fingerprint}: "
                "the data or the settings have changed. Run without it, and review the new clusters."
            )
        for edit in self.edits:
            if edit.stratum not in strata:
                raise InputError(
                    f"The review file names the stratum {edit.stratum}; this run has {' and '.join(strata)}."
                )

    def resolve_names(self, stratum: str, rows: pd.DataFrame) -> ClusterNames:
        """Name the clusters that a refresh continues, using only references to trajectories in `rows`."""
        if not self.name:
            return {}
        rows = rows.dropna(subset="cluster")
        clusters = dict(zip(map(_normalize_codes, rows["codes"]), rows["cluster"].tolist(), strict=True))
        names = {}
        for naming in self.name:
            if naming.stratum == stratum and isinstance(naming.cluster, str):
                codes = _parse_trajectory(naming.cluster)
                if codes in clusters:
                    names[clusters[codes]] = naming.name
        return names

    def apply_edits(
        self, stratum: str, codes: list[list[str]], clusters: Array, subclusters: Array
    ) -> tuple[Array, Array, ClusterNames]:
        """Return each trajectory's reviewed cluster, whether a merge moved it, and the clusters' names.

        Splits come first and take new numbers. A merged cluster takes the first number listed.
        """
        editor = _ClusterEditor(stratum, codes if self.edits else [], clusters)
        for split in self.split:
            if split.stratum == stratum:
                editor.apply_split(split, subclusters)
        unmerged_clusters = editor.clusters.copy()
        for merge in self.merge:
            if merge.stratum == stratum:
                editor.apply_merge(merge)
        for naming in self.name:
            if naming.stratum == stratum:
                editor.names[editor.find_cluster(naming.cluster)] = naming.name
        return editor.clusters, editor.clusters != unmerged_clusters, editor.names


class _ClusterEditor:
    """One stratum's cluster of each trajectory, as the edits are applied."""

    def __init__(self, stratum: str, codes: list[list[str]], clusters: Array) -> None:
        self.clusters = clusters.copy()
        self.names: ClusterNames = {}
        self._stratum = stratum
        self._rows = {_normalize_codes(trajectory): row for row, trajectory in enumerate(codes)}
        self._merge_targets: dict[int, int] = {}

    def find_row(self, trajectory: str) -> int:
        if (row := self._rows.get(_parse_trajectory(trajectory))) is None:
            raise InputError(f"The review file names {trajectory!r}, which is in no {self._stratum} cluster.")
        return row

    def find_cluster(self, reference: _Reference) -> int:
        cluster = int(self.clusters[self.find_row(reference)]) if isinstance(reference, str) else reference
        while cluster in self._merge_targets:
            cluster = self._merge_targets[cluster]
        if cluster not in self.clusters:
            raise InputError(f"The review file names {self._stratum} cluster {reference}, which is absent.")
        return cluster

    def apply_split(self, split: _Split, subclusters: Array) -> None:
        is_member = self.clusters == self.find_cluster(split.cluster)
        is_moved = is_member & np.isin(subclusters, split.subclusters)
        is_moved[[self.find_row(trajectory) for trajectory in split.trajectories]] = True
        missing = [f"subcluster {n}" for n in split.subclusters if n not in subclusters[is_member]]
        missing += [repr(text) for text in split.trajectories if not is_member[self.find_row(text)]]
        if missing or is_moved.sum() == is_member.sum():
            reason = f"it has no {missing[0]}" if missing else "it would become empty"
            raise InputError(f"The review file splits {self._stratum} cluster {split.cluster}, but {reason}.")
        new_cluster = int(self.clusters.max()) + 1
        self.clusters[is_moved] = new_cluster
        if split.name:
            self.names[new_cluster] = split.name

    def apply_merge(self, merge: _Merge) -> None:
        target, *sources = dict.fromkeys(map(self.find_cluster, merge.clusters))
        self.clusters[np.isin(self.clusters, sources)] = target
        self._merge_targets |= dict.fromkeys(sources, target)
        if merge.name:
            self.names[target] = merge.name


def _normalize_codes(codes: list[str]) -> tuple[str, ...]:
    return tuple(map(normalize_label, codes))


def _parse_trajectory(text: str) -> tuple[str, ...]:
    codes = re.split(r"-?>|→", text)
    return _normalize_codes(codes if len(codes) > 1 else re.findall(r"[\w.]+", text))
