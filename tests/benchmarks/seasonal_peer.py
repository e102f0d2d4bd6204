"""The seasonal analysis in standard libraries: `python -m tests.benchmarks.seasonal_peer SERIES OUT`.

It writes the paper's tables and figures. It omits the rules of thumb, their test, and masking.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler
from skmisc.loess import loess


def score_cluster_counts(points):
    labels_by_k = {k: AgglomerativeClustering(k).fit_predict(points) for k in range(4, 16)}
    return labels_by_k, pd.Series({k: silhouette_score(points, labels) for k, labels in labels_by_k.items()})


def fit_models(frame):
    """Yield the confidence intervals of each negative binomial model."""
    angle = 2 * np.pi * np.arange(1, len(frame) + 1) / 365.25
    season = pd.DataFrame({"sin": np.sin(angle), "cos": np.cos(angle)}, frame.index)
    previous = np.log1p(frame["cases"].shift()).rename("previous")
    weekday = pd.get_dummies(frame.index.weekday, drop_first=True, dtype=float).set_axis(frame.index)
    designs = [[season], [season, previous], [season, previous, weekday]]
    for name in frame.columns[1:]:
        terms = [frame[name] - frame[name].mean(), previous, season, weekday]
        designs += [terms[:term_count] for term_count in range(1, 5)]
    for terms in designs:
        design = sm.add_constant(pd.concat(terms, axis=1)).dropna()
        counts = frame.loc[design.index, "cases"]
        alpha = sm.NegativeBinomial(counts, design).fit(disp=0).params["alpha"]
        yield sm.GLM(counts, design, sm.families.NegativeBinomial(alpha=alpha)).fit().conf_int()


def main(input_path, output_directory):
    output_directory.mkdir(exist_ok=True)
    frame = pd.read_csv(input_path, parse_dates=["date"], index_col="date").dropna()
    frame.describe().to_csv(output_directory / "statistics.csv")
    points = PCA().fit_transform(StandardScaler().fit_transform(frame))
    labels_by_k, scores = score_cluster_counts(points)
    labels = labels_by_k[scores.idxmax()]
    frame.groupby(labels).describe().to_csv(output_directory / "clusters.csv")
    pd.concat(fit_models(frame)).to_csv(output_directory / "models.csv")
    frame.corr("spearman").to_csv(output_directory / "correlations.csv")

    _, axes = plt.subplots(frame.shape[1], 2)
    for (series_axes, histogram_axes), name in zip(axes, frame, strict=True):
        series_axes.plot(frame[name])
        histogram_axes.hist(frame[name], 28)
    plt.figure().gca().scatter(*TSNE(random_state=0).fit_transform(points).T, c=frame["cases"], s=3)
    plt.figure().gca().plot(scores)
    peak_days = frame[labels == frame["cases"].groupby(labels).mean().idxmax()]
    peak_days.hist()
    plt.figure().gca().plot(frame.index, frame["cases"], peak_days.index, peak_days["cases"], ".")
    _, axes = plt.subplots(frame.shape[1] - 1, frame.shape[1] - 1)
    for row, y in enumerate(frame.columns[:-1]):
        for column, x in enumerate(frame.columns[row + 1 :], row):
            smoother = loess(frame[x], frame[y], trace_hat="approximate")
            smoother.fit()
            grid = np.linspace(frame[x].min(), frame[x].max(), 41)
            axes[row, column].plot(frame[x], frame[y], ",", grid, smoother.predict(grid).values)
    for number in plt.get_fignums():
        plt.figure(number).savefig(output_directory / f"{number}.svg")


def compare_k_selection():
    from caretrail.clustering.ward import compute_nested_silhouettes, compute_ward_labels
    from tests.benchmarks.measurement import print_comparison, time_call
    from tests.series import draw_weather_series

    table = draw_weather_series(0, 2848).drop(columns="date")
    points = ((table - table.mean()) / table.std()).to_numpy()
    seconds, scores = time_call(
        lambda: compute_nested_silhouettes(points, compute_ward_labels(points, range(4, 16)))
    )
    peer_seconds, (_, expected) = time_call(lambda: score_cluster_counts(points), 3)
    assert np.allclose(list(scores.values()), expected)
    print_comparison("Choosing k", seconds, peer_seconds)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
