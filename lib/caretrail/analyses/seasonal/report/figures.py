"""The counterparts of the paper's Figures 1 to 9, drawn from released tables."""

import calendar
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from caretrail.analyses.seasonal.periods import YEAR_DAYS, convert_from_days, convert_to_days, format_count
from caretrail.analyses.seasonal.report import findings
from caretrail.analyses.seasonal.report.chart_data import (
    MIN_DRAWN_SHARE,
    Groups,
    MapMarks,
    compute_count_edges,
)
from caretrail.analyses.seasonal.report.released import ReleasedSeries
from caretrail.analyses.seasonal.report.tables import ReleasedRow
from caretrail.arrays import Array
from caretrail.reporting.column_kinds import ColumnKind, Count, Estimate, Rate
from caretrail.reporting.panels import (
    FIGURE_WIDTH,
    HIGHLIGHT_COLOUR,
    PRIMARY_COLOUR,
    Panel,
    compute_axis_limits,
    compute_ticks,
    render_panels,
)
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.svg import DISTINCT_COLOURS, PALETTE, POOLED_COLOUR, truncate_text

_PALE_COLOUR = "#86b7cd"
_PALE_HIGHLIGHT_COLOUR = "#f2b79c"
_HEAT_COLOURS = ("#fbe9c6", "#f6c177", "#ee8f4a", "#d1502f", "#8a1c2c")
_CLUSTER_COLOURS = list(dict.fromkeys([DISTINCT_COLOURS[5], *DISTINCT_COLOURS, *PALETTE]))
_BIN_COUNT = 28
_MAX_WEATHER_PAIRS = 12
_Size = tuple[float, float]
_Legend = list[tuple[str, str]]


def _get_floats(rows: list[ReleasedRow], *names: str) -> Array:
    return np.array([[row.numbers[name] for row in rows] for name in names], float)


def _compute_rates(groups: Groups | MapMarks) -> Array:
    """Return the rounded cases per period, with NaN where they are redacted."""
    return groups.cases / groups.time


def _get_cluster_colour(cluster: int) -> str:
    return _CLUSTER_COLOURS[(cluster - 1) % len(_CLUSTER_COLOURS)] if cluster else POOLED_COLOUR


def _arrange_panels(panels: list[Panel], column_count: int) -> list[list[Panel]]:
    return [panels[start : start + column_count] for start in range(0, len(panels), column_count)]


def _release_panels(
    series: ReleasedSeries,
    kind: type[ColumnKind],
    title: str,
    rows: list[list[Panel]],
    legend: _Legend,
    note: str = "",
) -> ReleasedFigure:
    totals = series.totals
    subtitle = (
        f"{truncate_text(series.title, 80)}: {totals['cases']} cases in {totals['periods']} {series.period}s."
    )
    svg = render_panels(title, rows, legend)
    return release_figure(svg, kind, series.policy, title=title, subtitle=f"{subtitle} {note}".strip())


def _create_time_panel(
    series: ReleasedSeries, title: str, size: _Size, y_limits: tuple[float, float]
) -> Panel:
    start, stop = convert_from_days(series.charts.starts[[0, -1]], "M") + np.array([0, 1])
    if stop - start > 24:
        years = compute_ticks(1970 + start / 12, 1970 + stop / 12, 14, integers_only=True)
        labels = {12 * (int(year) - 1970): f"{year:.0f}" for year, _ in years}
    else:
        months = range(start, stop, 1 + (stop - start) // 9)
        labels = {month: f"{calendar.month_abbr[month % 12 + 1]} {1970 + month // 12}" for month in months}
    ticks = [(convert_to_days(month, "M").item(), label) for month, label in labels.items()]
    return Panel(title, size, tuple(convert_to_days([start, stop], "M")), y_limits, x_ticks=ticks)


def _draw_bars(panel: Panel, left: Array, right: Array, heights: Array, colour: str, **style: object) -> None:
    is_drawn = heights > 0
    gap = 0.004 * (right[-1] - left[0])
    panel.draw_rectangles(left[is_drawn], right[is_drawn] - gap, 0, heights[is_drawn], colour, **style)


def _draw_histogram(values: Array, edges: Array, title: str, size: _Size) -> Panel:
    """Draw the density of `values`. Those that are NaN are redacted, and fill the first bin."""
    density = np.histogram(np.nan_to_num(values), edges, density=True)[0]
    x_limits = (edges[0], edges[-1])
    x_ticks = compute_ticks(*x_limits, 5)  # With 4 intervals, a step of 5 can leave a single tick.
    panel = Panel(
        title, size, x_limits, compute_axis_limits(density, from_zero=True), x_ticks=x_ticks, y_ticks=[]
    )
    is_redacted = (np.arange(len(density)) == 0) & np.isnan(values).any()
    _draw_bars(panel, edges[:-1], edges[1:], density * ~is_redacted, _PALE_COLOUR)
    _draw_bars(panel, edges[:-1], edges[1:], density * is_redacted, POOLED_COLOUR)
    return panel


def _draw_redacted_ranges(panel: Panel, series: ReleasedSeries, groups: Groups) -> _Legend:
    """Draw each redacted group of periods as the range in which its rate lies."""
    left, right, time, _ = (column[np.isnan(groups.cases)] for column in groups)
    style = {"stroke": POOLED_COLOUR, "stroke_width": 0.6}
    panel.draw_rectangles(left, right, 0, series.policy.min_count / time, POOLED_COLOUR, **style)
    label = f"Under {series.policy.min_count} cases: anywhere in this range"
    return [(POOLED_COLOUR, label)] if len(left) else []


def _compute_seasonal_curve(series: ReleasedSeries) -> tuple[Array, Array]:
    """Return model A's rate in each week, from released values. Its fitted values would sum to the cases."""
    starts = series.charts.starts
    midpoints = starts + series.charts.lengths / 2
    peak_day, peak_to_trough = _get_floats(series.get_rows("peaks"), "peak_day", "peak_to_trough")[:, 0]
    rates = peak_to_trough ** (np.cos(2 * np.pi * (midpoints + 0.5 - peak_day) / YEAR_DAYS) / 2)
    rates *= series.get_rows("count_statistics")[0].numbers["mean"] / rates.mean()
    weekly_indices = np.unique(starts // 7, return_index=True)[1]
    return midpoints[weekly_indices], rates[weekly_indices]


def _draw_counts(series: ReleasedSeries) -> ReleasedFigure:
    unit, bins = series.charts.time_bins
    left, right, _, cases = bins
    rates = _compute_rates(bins)
    has_peak = findings.has_peak(series, series.get_rows("peaks")[0])
    days, fitted = _compute_seasonal_curve(series) if has_peak else np.empty((2, 0))
    y_limits = compute_axis_limits(np.append(rates, fitted), from_zero=True)
    panel = _create_time_panel(series, f"Cases per {series.period}", (730, 230), y_limits)
    is_released = ~np.isnan(rates)
    style = {"stroke": _PALE_COLOUR if len(cases) > 120 else "#fff", "stroke_width": 0.6}
    panel.draw_rectangles(left[is_released], right[is_released], 0, rates[is_released], _PALE_COLOUR, **style)
    is_aggregated = unit != series.period
    legend = [(_PALE_COLOUR, f"The mean of a {unit}" if is_aggregated else f"A {unit}")]
    legend += _draw_redacted_ranges(panel, series, bins)
    if len(fitted):
        panel.draw_line(days, fitted, PRIMARY_COLOUR, breaks=np.diff(days) > 45)
        legend.append((PRIMARY_COLOUR, "Model A"))
    edges = compute_count_edges(cases, series.policy)
    histogram = _draw_histogram(cases, edges, f"{unit.capitalize()}s by count", (270, 230))
    note = f"Counts are summed by {unit} before rounding." if is_aggregated else ""
    return _release_panels(series, Rate, "Counts over time", [[panel, histogram]], legend, note)


def _draw_weather(series: ReleasedSeries) -> ReleasedFigure:
    starts = series.charts.starts
    lengths = series.charts.lengths
    rows = []
    for name, values in series.charts.weather.items():
        panel = _create_time_panel(series, name, (730, 140), compute_axis_limits(values))
        if len(values) > 2000:  # Each pixel column shows the range of its periods.
            offsets = np.unique(panel.scale_x(starts).astype(int), return_index=True)[1]
            x_range = (starts[offsets], np.maximum.reduceat(starts, offsets))
            y_range = (np.minimum.reduceat(values, offsets), np.maximum.reduceat(values, offsets))
            panel.draw_rectangles(*x_range, *y_range, PRIMARY_COLOUR, stroke=PRIMARY_COLOUR, stroke_width=0.4)
        else:
            panel.draw_line(starts, values, PRIMARY_COLOUR, 1, breaks=np.diff(starts) > lengths[:-1])
        edges = np.histogram_bin_edges(values, _BIN_COUNT)
        rows.append([panel, _draw_histogram(values, edges, "", (270, 140))])
    return _release_panels(series, Count, "Weather over time, and its distribution", rows, [])


def _draw_silhouettes(series: ReleasedSeries) -> ReleasedFigure:
    rows = series.get_rows("silhouettes")
    ks, scores = _get_floats(rows, "k", "silhouette")
    lower, upper = compute_axis_limits(scores)
    limits = ((ks[0] - 0.5, ks[-1] + 0.5), (lower, upper + 0.12 * (upper - lower)))
    ticks = [(k, f"{k:.0f}") for k in ks]
    panel = Panel("", (FIGURE_WIDTH, 210), *limits, x_ticks=ticks, x_title="Clusters")
    panel.draw_line(ks, scores, PRIMARY_COLOUR)
    panel.draw_points(ks, scores, PRIMARY_COLOUR, 6)
    for k, score, row in zip(ks, scores, rows, strict=True):
        if row["maximum"]:
            panel.draw_points(k, score, HIGHLIGHT_COLOUR, 9)
            panel.draw_label(k, score, f"{row['maximum']} {row['silhouette']}", 9)
    title = "Mean silhouette by number of clusters"
    return _release_panels(series, Count, title, [[panel]], [(HIGHLIGHT_COLOUR, "A maximum")])


def _iter_heat_bands(rates: Array) -> Iterator[tuple[Array, str, str]]:
    """Split `rates` at rounded percentiles, and yield each band's mask, colour and legend label."""
    if np.isnan(rates).all():
        return
    cuts = np.unique(
        [float(f"{cut:.3g}") for cut in np.nanpercentile(rates, [25, 50, 75, 95], method="lower")]
    )
    edges = [-np.inf, *cuts[cuts < np.nanmax(rates)].tolist(), np.inf]
    positions = np.linspace(0, len(_HEAT_COLOURS) - 1, len(edges) - 1)
    for position, (lower, upper) in zip(positions, pairwise(edges), strict=True):
        label = f"over {lower:g}" if upper == np.inf else f"up to {upper:g}"
        label = label if len(edges) > 2 else f"up to {np.nanmax(rates):.3g}"
        if (mask := (lower < rates) & (rates <= upper)).any():
            yield mask, _HEAT_COLOURS[round(position)], label


def _draw_map(series: ReleasedSeries) -> ReleasedFigure | None:
    marks = series.charts.map_marks
    if marks is None:
        return None
    x, y, clusters, _, _ = marks
    limits = [
        compute_axis_limits(axis if series.charts.is_dense else [axis - 0.5, axis + 0.5]) for axis in (x, y)
    ]
    titles = (f"By cluster, k = {series.totals['k']}", f"By cases per {series.period}")
    cluster_panel, count_panel = (
        Panel(title, (500, 430), *limits, x_ticks=[], y_ticks=[]) for title in titles
    )

    def draw_marks(panel: Panel, mask: Array, colour: str) -> None:
        if series.charts.is_dense:
            panel.draw_points(x[mask], y[mask], colour, float(np.clip(170 / np.sqrt(len(x)), 3, 8)))
        else:
            panel.draw_rectangles(x[mask] - 0.48, x[mask] + 0.48, y[mask] - 0.48, y[mask] + 0.48, colour)

    masks = {int(cluster): clusters == cluster for cluster in np.unique(clusters)}
    for cluster, mask in masks.items():
        draw_marks(cluster_panel, mask, _get_cluster_colour(cluster))
    rates = _compute_rates(marks)
    legend = []
    for mask, colour, label in _iter_heat_bands(rates):
        draw_marks(count_panel, mask, colour)
        legend.append((colour, label))
    if series.charts.is_dense:
        note = f"A point is a {series.period}."
        for cluster, mask in masks.items():
            centre = (float(np.median(x[mask])), float(np.median(y[mask])))
            offset = 9 if mask.sum() < 30 else -4
            cluster_panel.draw_label(*centre, str(cluster), offset, font_size=14, font_weight=700)
    else:
        min_count = series.policy.min_count
        note = f"A cell has at least {min_count} {series.period}s, and is numbered by its largest cluster."
        note += " Other cells are blank."
        for column, row, cluster in zip(x, y, clusters, strict=True):
            cluster_panel.draw_label(column, row, f"{cluster:.0f}" if cluster else "", stroke_width=0)
        draw_marks(count_panel, np.isnan(rates), POOLED_COLOUR)
        legend.append((POOLED_COLOUR, "Redacted"))
    title = f"t-SNE map of the {series.period}s"
    return _release_panels(series, Rate, title, [[cluster_panel, count_panel]], legend, note)


def _describe_cluster_size(series: ReleasedSeries, rule: ReleasedRow) -> str:
    return f"The cluster has {rule['cases']} cases in {format_count(rule['periods'], series.period)}."


def _draw_rule_histograms(series: ReleasedSeries, rule: ReleasedRow) -> ReleasedFigure | None:
    """Draw the density of the cluster's periods over that of all, unless most of a histogram is redacted."""
    histograms = series.charts.release_histograms(int(rule["k"]), int(rule["cluster"]))
    period_count = rule.numbers["periods"]
    column_count = min(len(histograms), 5)
    panels = []
    for name, (edges, all_periods, periods) in histograms.items():
        left = edges[:-1]
        right = edges[1:]
        if np.nansum(periods) < MIN_DRAWN_SHARE * period_count:
            return None
        background = all_periods / all_periods.sum() / (right - left)
        is_redacted = np.isnan(periods)
        density = np.where(is_redacted, series.policy.min_count, periods) / period_count / (right - left)
        limits = ((left[0], right[-1]), compute_axis_limits([background, density], from_zero=True))
        panel = Panel(name, (FIGURE_WIDTH / column_count, 130), *limits, y_ticks=[])
        _draw_bars(panel, left, right, background, POOLED_COLOUR)
        _draw_bars(panel, left, right, density * ~is_redacted, HIGHLIGHT_COLOUR, fill_opacity=0.75)
        _draw_bars(
            panel, left, right, density * is_redacted, "none", stroke=HIGHLIGHT_COLOUR, stroke_dasharray=2
        )
        panels.append(panel)
    legend = [(HIGHLIGHT_COLOUR, "The cluster"), (POOLED_COLOUR, f"All {series.period}s")]
    note = _describe_cluster_size(series, rule)
    if any(np.isnan(histogram.periods).any() for histogram in histograms.values()):
        note += f" A dashed bar is redacted: under {series.policy.min_count} {series.period}s."
    title = f"Rule {rule['rule']}: the distribution of its cluster"
    return _release_panels(series, Count, title, _arrange_panels(panels, column_count), legend, note)


def _draw_members(series: ReleasedSeries, rule: ReleasedRow) -> Panel:
    _, bins = series.charts.time_bins
    rates = _compute_rates(bins)
    title = f"Cases per {series.period}"
    panel = _create_time_panel(series, title, (FIGURE_WIDTH, 200), compute_axis_limits(rates, from_zero=True))
    _draw_redacted_ranges(panel, series, bins)
    is_released = ~np.isnan(rates)
    panel.draw_points(bins.left[is_released], rates[is_released], "#aab4bf", 2)
    member_starts, member_rates = series.charts.release_members(int(rule["k"]), int(rule["cluster"]))
    panel.draw_points(member_starts, member_rates, HIGHLIGHT_COLOUR, 3.5)
    return panel


def _draw_yearly_bounds(series: ReleasedSeries, rule: ReleasedRow) -> ReleasedFigure | None:
    """Draw a row per year, on an axis centred on the cluster so that no winter is split."""
    bounds = [row for row in series.get_rows("yearly_bounds") if row["rule"] == rule["rule"]]
    if _get_floats(bounds, "cases").sum() < MIN_DRAWN_SHARE * rule.numbers["cases"]:
        return None
    origin = float(rule["centre_day"]) - YEAR_DAYS / 2
    (years,) = _get_floats(bounds, "year").astype(int)
    all_years = range(years[0], years[-1] + 1)
    month_starts = (convert_to_days(np.arange(12), "M") + 1 - origin) % YEAR_DAYS
    panel = Panel(
        "",
        (FIGURE_WIDTH, 56 + min(15 * len(all_years), 400)),
        (0, YEAR_DAYS),
        (-years[-1] - 0.6, -years[0] + 0.6),
        x_ticks=[(day, f"1 {calendar.month_abbr[month]}") for month, day in enumerate(month_starts, 1)],
        y_ticks=[(-year, str(year)) for year in all_years[:: 1 + (len(all_years) - 1) // 27]],
    )
    first, centre, last = (_get_floats(bounds, "first_day", "centre_day", "last_day") - origin) % YEAR_DAYS
    rows = [[panel]]
    legend = [(HIGHLIGHT_COLOUR, "Mean day")]
    note = _describe_cluster_size(series, rule)
    if rule["is_dense"] == "True":
        # Rounding may have wrapped an end around the axis.
        left = np.where(first <= centre, first, 0)
        right = np.where(last >= centre, last + 1, YEAR_DAYS)
        panel.draw_rectangles(left, right, -years - 0.3, -years + 0.3, _PALE_HIGHLIGHT_COLOUR)
        legend.append((_PALE_HIGHLIGHT_COLOUR, "First to last day"))
        if series.charts.time_bins[0] == series.period:
            rows.append([_draw_members(series, rule)])
            legend[0] = (HIGHLIGHT_COLOUR, f"Mean day (above), and the cluster's {series.period}s (below)")
            legend.append(("#aab4bf", f"Other {series.period}s"))
    else:
        note += " First and last days are withheld, as are years with a redacted count."
    panel.draw_points(centre + 0.5, -years, HIGHLIGHT_COLOUR, 7)
    return _release_panels(series, Estimate, f"Rule {rule['rule']}: its timing by year", rows, legend, note)


def _draw_association(series: ReleasedSeries, row: ReleasedRow, size: _Size) -> tuple[Panel, _Legend]:
    """Draw the pair of variables in `row` of `correlations`."""
    x = series.charts.weather[row["x"]]
    title = f"{truncate_text(row['y'], int(size[0] / 7) - 20)}, ρ = {row['spearman']}"
    if row["y"] == series.outcome and not series.charts.is_dense:
        groups = series.charts.release_weather_groups(row["x"])
        left, right, time, _ = groups
        rates = _compute_rates(groups)
        is_released = ~np.isnan(rates)
        y_limits = compute_axis_limits(
            np.where(is_released, rates, series.policy.min_count / time), from_zero=True
        )
        panel = Panel(title, size, compute_axis_limits(x), y_limits, x_title=row["x"])
        left, right, rates = (column[is_released] for column in (left, right, rates))
        style = {
            "stroke": PRIMARY_COLOUR,
            "stroke_width": 3,
            "stroke_linejoin": "round",
            "stroke_linecap": "round",
        }
        legend = _draw_redacted_ranges(panel, series, groups)
        panel.draw_rectangles(left, right, rates, rates, PRIMARY_COLOUR, **style)
        return panel, [(PRIMARY_COLOUR, f"Cases per {series.period} in a range of weather"), *legend]
    y = (
        _compute_rates(series.charts.time_bins[1])
        if row["y"] == series.outcome
        else series.charts.weather[row["y"]]
    )
    loess_x, loess_y = series.charts.release_loess(row["y"], row["x"])
    y_limits = compute_axis_limits(np.append(y, loess_y))
    panel = Panel(title, size, compute_axis_limits(x), y_limits, x_title=row["x"])
    panel.draw_points(x, y, _PALE_COLOUR, 2.5)
    if len(loess_x):
        panel.draw_line(loess_x, loess_y, HIGHLIGHT_COLOUR, 2)
    return panel, [(_PALE_COLOUR, f"A {series.period}"), (HIGHLIGHT_COLOUR, "Loess")]


def _draw_associations(series: ReleasedSeries) -> ReleasedFigure:
    rows = series.get_rows("correlations")[: len(series.variables) + _MAX_WEATHER_PAIRS]
    column_count = min(max(len(rows), 2), 3 if len(rows) in (5, 6) else 4)
    size = (FIGURE_WIDTH / column_count, 210)
    panels, legends = zip(*(_draw_association(series, row, size) for row in rows), strict=True)
    legend = list(dict.fromkeys(entry for entries in legends for entry in entries))
    title = "Pairs of variables, with Spearman's ρ"
    return _release_panels(series, Rate, title, _arrange_panels(list(panels), column_count), legend)


def draw_figures(series: ReleasedSeries) -> dict[str, ReleasedFigure]:
    """Return the figures by name, without those that redaction would distort."""
    if not series.variables:
        return {"counts": _draw_counts(series)}
    figures: dict[str, ReleasedFigure | None] = {"counts": _draw_counts(series)}
    figures["weather"] = _draw_weather(series)
    figures["silhouettes"] = _draw_silhouettes(series)
    figures["map"] = _draw_map(series)
    for rule in series.rules:
        figures[f"histograms-{rule['rule']}"] = _draw_rule_histograms(series, rule)
        figures[f"bounds-{rule['rule']}"] = _draw_yearly_bounds(series, rule)
    figures["associations"] = _draw_associations(series)
    return {name: figure for name, figure in figures.items() if figure}
