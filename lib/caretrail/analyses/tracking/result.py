"""The result of cluster tracking. Its methods import numba and matplotlib lazily, to save start-up time."""

from collections.abc import Iterator

import pandas as pd

from caretrail.analyses.tracking import schema
from caretrail.analyses.tracking.metadata import TrackingMetadata
from caretrail.analyses.tracking.report.alluvial import draw_alluvial_plot
from caretrail.analyses.tracking.report.clusters import assign_drug_colours
from caretrail.analyses.tracking.report.flowchart import draw_flow_chart
from caretrail.analyses.tracking.report.released import ReleasedTracking
from caretrail.analyses.tracking.report.summary import format_summary
from caretrail.analyses.tracking.time_axis import TimeAxis
from caretrail.errors import InputError
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.report import Report
from caretrail.reporting.svg import Svg
from caretrail.results.graphs import Graph
from caretrail.results.result import Result


class TrackingResult(Result):
    """The clusters at each age, their links and the cluster-trajectories. docs/output.md lists the tables."""

    analysis = "tracking"
    title = "Cluster tracking"
    schemas = schema.ALL
    run: TrackingMetadata

    def summary(self) -> str:
        return format_summary(ReleasedTracking(self))

    def alluvial(self) -> Svg:
        """Draw the alluvial plot as SVG text, from released counts."""
        released = ReleasedTracking(self)
        return draw_alluvial_plot(released, assign_drug_colours(released.clusters))

    def flow_chart(self, trajectory: str) -> Svg:
        """Draw the flow chart of a cluster-trajectory as SVG text, from released counts.

        Parameters
        ----------
        trajectory : str
            Its name, such as "A".
        """
        released = ReleasedTracking(self)
        names = released.trajectories.text["trajectory"].tolist()
        if trajectory not in names:
            available = ", ".join(names) or "none"
            raise InputError(f"There is no cluster-trajectory {trajectory!r}. Available names: {available}.")
        return draw_flow_chart(released, trajectory, assign_drug_colours(released.clusters))

    def network(self, age: int, *, exact: bool = False) -> Svg:
        """Draw the network at one age as SVG text.

        Parameters
        ----------
        age : int
            The age in completed years, or the step's number on another time axis.
        exact : bool
            Whether to show small counts and single patients. Such a figure must not be released.
        """
        from caretrail.analyses.tracking.report import network_drawing

        released = ReleasedTracking(self, DisclosurePolicy(1) if exact else None)
        max_nodes = network_drawing.MAX_EXACT_NODES if exact else network_drawing.MAX_RELEASED_NODES
        colours = assign_drug_colours(released.clusters)
        if figure := network_drawing.draw_network(released, age, colours, max_nodes):
            return figure
        raise InputError(
            f"There is no network to draw at {released.axis.noun} {age}: k-means was used, or under half of "
            "its patients are in nodes large enough to release. Pass exact=True to draw all nodes."
        )

    def patient_graph(self, age: int) -> Graph:
        """Build the exact network at one age.

        Parameters
        ----------
        age : int
            The age in completed years, or the step's number on another time axis.

        Returns
        -------
        Graph
            A graph with the methods `to_graphframe` and `write_graphml`. Patients whom the similarity cannot
            distinguish share one vertex, which has their ids separated by tabs.
        """
        from caretrail.analyses.tracking.patient_graph import build_patient_graph

        return build_patient_graph(self, age)

    def list_members(self) -> pd.DataFrame:
        rows = self.memberships
        noun = TimeAxis.from_saved_settings(self.run["settings"]).noun
        return rows.assign(group=f"{noun} " + rows["age"].astype(str), member=rows["patient_id"], size=1)

    def build_report(self) -> Report:
        from caretrail.analyses.tracking.report.builder import build_report

        return build_report(ReleasedTracking(self))

    def iter_exact_figures(self) -> Iterator[tuple[str, str | bytes]]:
        if "network_nodes" in self.tables:
            age = max(self.read_arrow("ages").to_pylist(), key=lambda row: row["patients"])["age"]
            yield f"network-{age}.svg", self.network(age, exact=True)

    def draw_notebook_figures(self) -> list[str]:
        released = ReleasedTracking(self)
        colours = assign_drug_colours(released.clusters)
        names = released.trajectories.text["trajectory"][:2]
        flow_charts = [draw_flow_chart(released, name, colours) for name in names]
        return [draw_alluvial_plot(released, colours), *flow_charts]
