"""Saving and loading. The `format-1*` directories test backward compatibility, so never regenerate them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from caretrail import InputError, find_subphenotypes, load
from caretrail.analyses.registry import ANALYSES
from caretrail.refresh.result import ChangeResult
from tests.registries import assert_same_tables, read_directory_files
from tests.stays import build_slot_table, decode_levels

EXAMPLES_DIRECTORY = Path(__file__).parent


def assert_round_trip(result, directory):
    result.save(directory)
    assert_same_tables(load(directory), result)


def test_saved_result_has_every_table_and_its_metadata(tmp_path, result):
    assert_round_trip(result, tmp_path)
    for name, expected in result.tables.items():
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "tables" / f"{name}.parquet"), expected)
    run = json.loads((tmp_path / "run.json").read_text())
    assert {"format_version", "settings", "versions", "inputs", "cohort_flow", "seconds"} <= set(run)


def test_loaded_result_saves_the_same_report_to_a_new_directory_and_over_itself(tmp_path, simulated):
    _, result_directory = simulated
    loaded = load(result_directory)
    for _ in range(2):
        loaded.save(tmp_path)
        assert read_directory_files(tmp_path / "report") == read_directory_files(result_directory / "report")
        assert_same_tables(load(tmp_path), load(result_directory))


def test_spark_reads_the_saved_tables(spark, simulated):
    _, result_directory = simulated
    for name, table in load(result_directory).tables.items():
        assert spark.read.parquet(str(result_directory / "tables" / f"{name}.parquet")).count() == len(table)


def test_error_names_the_missing_table_file(tmp_path, simulated):
    _, result_directory = simulated
    shutil.copytree(result_directory, tmp_path, dirs_exist_ok=True)
    next(tmp_path.glob("tables/patient_clusters.parquet/*")).unlink()
    with pytest.raises(InputError, match="has lost tables/patient_clusters"):
        load(tmp_path)


def test_result_and_diagram_render_as_svg_in_a_notebook(result):
    assert "<svg" in result._repr_html_()
    assert "Men, cluster 1<" in result.diagram("male", 1)._repr_svg_()
    with pytest.raises(InputError, match="no cluster 999"):
        result.diagram("male", 999)


def test_table_names_are_unique_across_analyses():
    result_classes = [ChangeResult, *(spec.load_result_class() for spec in ANALYSES.values())]
    names = [schema.name for result_class in result_classes for schema in result_class.schemas]
    assert len(names) == len(set(names))


def test_format_1_trajectory_result_loads_and_writes_its_report(tmp_path):
    result = load(EXAMPLES_DIRECTORY / "format-1")
    assert result.trajectories["codes"].map(" ".join).tolist() == ["410 414 428", "188 599 584"]
    assert result.patient_clusters.groupby("cluster").size().tolist() == [20, 12]
    assert_round_trip(result, tmp_path)
    assert "Heart failure" in (tmp_path / "report" / "index.html").read_text()


def test_format_1_tracking_result_loads_and_writes_its_report(tmp_path):
    result = load(EXAMPLES_DIRECTORY / "format-1-tracking")
    assert result.cluster_trajectories["patients"].tolist() == [20, 12]
    assert len(result.comparison) == 6
    assert_round_trip(result, tmp_path)
    assert "Aspirin" in (tmp_path / "report" / "index.html").read_text()


def test_format_1_subphenotype_result_loads_and_assigns_new_stays(tmp_path):
    result = load(EXAMPLES_DIRECTORY / "format-1-subphenotypes")
    assert_round_trip(result, tmp_path)
    assigned = find_subphenotypes(build_slot_table(decode_levels(result)), assign_to=tmp_path, quiet=True)
    assert assigned.assignments["cluster"].tolist() == [1] * 12 + [2] * 8


def test_format_1_seasonal_and_subtype_results_load_and_replace_each_other(tmp_path):
    seasonal_result = load(EXAMPLES_DIRECTORY / "format-1-seasonal")
    subtype_result = load(EXAMPLES_DIRECTORY / "format-1-subtypes")
    assert_round_trip(seasonal_result, tmp_path)
    assert_round_trip(subtype_result, tmp_path)
    forecast = pd.DataFrame({"date": ["2030-07-01"], "temp": 25, "humidity": 70})
    assert seasonal_result.classify(forecast)["high"][0]
    assert "55 patients in 3 subtypes" in subtype_result.summary()
