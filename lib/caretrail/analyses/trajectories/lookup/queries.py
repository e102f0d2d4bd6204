"""The methods of a trajectory result that answer a question about one disease or sequence."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from caretrail.analyses.trajectories import schema
from caretrail.analyses.trajectories.lookup.diseases import Disease, add_names, find_code
from caretrail.analyses.trajectories.lookup.sequences import match_sequence
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.errors import InputError
from caretrail.results.result import Result

_STEP_COLUMNS = "stratum exposure outcome exposed_events median_days rr lower upper log10_q".split()


class QueryableResult(Result):
    @property
    def settings(self) -> dict[str, Any]:
        """The run's settings, with defaults for any that were added after the release that ran it."""
        return TrajectorySettings.model_construct().model_dump(mode="json") | self.run["settings"]

    def _get_names(self) -> dict[str, str]:
        diseases = self.read_arrow("diseases")
        return dict(zip(diseases["code"].to_pylist(), diseases["name"].to_pylist(), strict=True))

    def add_names(self, table: str | pd.DataFrame) -> pd.DataFrame:
        """Return a table with the diseases' names beside their codes.

        Parameters
        ----------
        table
            A table's name, or a frame derived from one.
        """
        if isinstance(table, str) and table not in self.tables:
            raise InputError(f"There is no table {table!r}. Available tables: {', '.join(self.tables)}.")
        return add_names(self.tables[table] if isinstance(table, str) else table, self._get_names())

    def find_disease(self, query: str) -> Disease:
        """Return a disease's prevalence, earlier and later steps, trajectories and clusters, all exact.

        Parameters
        ----------
        query
            A code, a subcode, or words of the title. One that matches several diseases is an error.
        """
        names = self._get_names()
        code = find_code(str(query), names)
        mortality = self.read_frame(schema.DISEASE_MORTALITY).drop(columns="patients")
        prevalence = self.read_frame(schema.PREVALENCE).merge(mortality, how="left", on=["stratum", "code"])
        steps = self.read_frame(schema.RELATIVE_RISKS).query("survives")
        steps = steps.merge(self.read_frame(schema.STEP_GAPS), how="left")[_STEP_COLUMNS]
        trajectories = self.read_frame(schema.TRAJECTORIES)
        trajectories = trajectories.loc[[code in codes for codes in trajectories["codes"]]]
        clusters = self.read_frame(schema.CLUSTERS).merge(
            trajectories[["stratum", "cluster"]].drop_duplicates()
        )
        tables = (
            prevalence[prevalence["code"] == code].dropna(axis=1, how="all"),
            steps[steps["outcome"] == code],
            steps[steps["exposure"] == code],
            trajectories.sort_values(["supported", "patients"], ascending=False, kind="stable"),
            clusters.sort_values("supported_share", key=lambda shares: shares == 0, kind="stable"),
        )
        return Disease(
            code, names[code], *(add_names(table, names).reset_index(drop=True) for table in tables)
        )

    def _match_sequence(self, sequence: str | Sequence[str]) -> Iterable[pd.DataFrame]:
        if "histories" not in self.tables:
            raise InputError(
                "This result has no table histories, since an earlier release saved it. Run it again."
            )
        names = self._get_names()
        queries = sequence.replace("→", ">").split(">") if isinstance(sequence, str) else sequence
        codes = [find_code(str(query).strip(), names) for query in queries]
        if not codes or len(set(codes)) < len(codes):
            raise InputError(f"A sequence needs one or more distinct diseases, and this one has {codes}.")
        settings = self.settings
        return match_sequence(
            self.iter_parts("histories"), codes, settings["min_gap_days"], settings["max_gap_days"]
        )

    def list_patients(self, sequence: str | Sequence[str]) -> pd.DataFrame:
        """Return the cohort's patients who follow a sequence, with the date of each step.

        Parameters
        ----------
        sequence
            Codes or names in order: a list, a cell of `trajectories.codes`, or text such as "410 > 428".
            It need not be a common trajectory. The run's gap limits apply.
        """
        rows = pd.concat(part[part["follows"]] for part in self._match_sequence(sequence))
        return rows.drop(columns="follows").sort_values(["stratum", "patient_id"], ignore_index=True)

    def count_sequence(
        self, sequence: str | Sequence[str], groups: "pd.Series[Any] | Mapping[Any, Hashable] | None" = None
    ) -> pd.DataFrame:
        """Count the cohort's patients who follow a sequence, in each group.

        Parameters
        ----------
        sequence
            As in `list_patients`.
        groups
            Each patient's group, indexed by patient id, such as `patients.set_index("patient_id")["region"]`.
            A patient without one is not counted. By default, the strata.

        Returns
        -------
        pandas.DataFrame
            `group`, its `cohort_patients`, the `patients` who follow the sequence, and their `share`.
        """
        group_by_id = None if groups is None else pd.Series(groups).rename(index=str)
        if group_by_id is not None and not group_by_id.index.is_unique:
            raise InputError("groups must have one entry for each patient id, and it repeats some.")
        counts = []
        for part in self._match_sequence(sequence):
            keys = part["stratum"] if group_by_id is None else part["patient_id"].map(group_by_id)
            counts.append(
                part["follows"].groupby(keys, observed=True).agg(cohort_patients="size", patients="sum")
            )
        totals = pd.concat(counts).groupby(level=0, observed=True).sum().rename_axis("group").reset_index()
        if totals.empty:
            raise InputError("No patient id in the index of groups is in the cohort.")
        return totals.assign(share=totals["patients"] / totals["cohort_patients"])
