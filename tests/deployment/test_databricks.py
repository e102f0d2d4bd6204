"""Databricks support that is testable locally: the notebooks, the serverless restrictions and the bundle."""

import ast
import re
import tomllib
from types import SimpleNamespace

import pytest
import yaml

from caretrail import InputError, load, simulate
from caretrail.storage.path import StoragePath
from tests.patients import draw_patients
from tests.prescriptions import draw_prescriptions
from tests.registries import ROOT
from tests.series import draw_series

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.py"))
# Databricks serverless lacks these APIs. Local Spark Connect accepts most of them, so the check is static.
UNSUPPORTED_NAMES = {
    *"sparkContext rdd _jvm _jsc _jdf cache persist unpersist checkpoint localCheckpoint".split(),
    *"cacheTable uncacheTable clearCache refreshTable createGlobalTempView".split(),
    *"createOrReplaceGlobalTempView setCheckpointDir SparkContext TaskContext broadcast accumulator".split(),
}


@pytest.fixture(scope="module")
def schema(spark, tmp_path_factory):
    spark.sql(f"create database registry location '{tmp_path_factory.mktemp('catalog')}'")
    yield "registry"
    spark.sql("drop database registry cascade")


def prepare_widget_values(notebook_name, spark, schema, directory, events):
    """Write the notebook's input, and return the widget values that refer to it."""

    def write_file(name, frame):
        frame.to_csv(directory / f"{name}.csv", index=False)
        return str(directory / f"{name}.csv")

    def create_table(name, frame):
        spark.read.csv(write_file(name, frame), header=True).write.saveAsTable(f"{schema}.{name}")
        return f"{schema}.{name}"

    study_file = directory / "study.toml"
    match notebook_name:
        case "trajectories":
            return {"events": create_table("diagnoses", events), "min_patients": "3", "schema": schema}
        case "tracking":
            prescriptions, patients = draw_prescriptions(0)
            return {"events": write_file("drugs", prescriptions), "patients": write_file("people", patients)}
        case "subphenotypes":
            return {"observations": simulate(60, directory, kind="stays").events, "study": str(study_file)}
        case "seasonal":
            series = create_table("weeks", draw_series(0)[::7])
            return {"series": series, "outcome": "cases", "weather": "temp"}
        case "subtypes":
            table = create_table("clinic", draw_patients(0, 200))
            return {"table": table, "columns": "sex,tremor", "schema": schema}
        case "refresh":
            study_file.write_text(f'events = "{write_file("events", events)}"')
            return {"study": str(study_file)}
        case "quick_start":
            return {"folder": str(directory)}


def build_dbutils_stub(overrides):
    """As on Databricks, reading a widget that the notebook has not declared is an error."""
    values = {}

    def declare_widget(name, default, _label):
        values[name] = overrides.get(name, default)

    return SimpleNamespace(
        widgets=SimpleNamespace(text=declare_widget, get=values.__getitem__),
        library=SimpleNamespace(restartPython=lambda: None),
    )


def collect_api_names(source):
    """Return every attribute name in `source`, and every name that it imports from pyspark."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.ImportFrom) and "pyspark" in node.module:
            names.update(alias.name for alias in node.names)
    return names


def read_bundle():
    return yaml.safe_load((ROOT / "databricks.yml").read_text())


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda notebook: notebook.stem)
def test_notebook_runs_on_local_spark(notebook, spark, schema, tmp_path, events):
    widget_values = prepare_widget_values(notebook.stem, spark, schema, tmp_path, events)
    dbutils = build_dbutils_stub(widget_values | {"out": str(tmp_path / "result")})
    html_outputs = []
    namespace = {"dbutils": dbutils, "spark": spark, "display": len, "displayHTML": html_outputs.append}
    source = notebook.read_text()
    assert source.startswith("# Databricks notebook source\n")
    for cell in source.split("# COMMAND ----------"):
        exec(cell, namespace)
    result = load(tmp_path / "result")
    assert all("<svg" in html for html in html_outputs)
    assert html_outputs or notebook.stem == "refresh"
    if "schema" in widget_values:
        for name in list(result.tables)[:2]:
            assert spark.table(f"{schema}.{notebook.stem}_{name}").count() == len(result.tables[name])
        with pytest.raises(InputError, match="replace=True"):
            result.to_catalog(schema, prefix=f"{notebook.stem}_")


def test_source_uses_only_apis_that_serverless_supports():
    for file in [*ROOT.glob("lib/**/*.py"), *ROOT.glob("jobs/*.py"), *NOTEBOOKS]:
        source = file.read_text()
        assert not collect_api_names(source) & UNSUPPORTED_NAMES, file
        assert not re.search(r"conf\.(set|unset)\(|(spark|session)\.stop\(", source), file


def test_requirements_file_lists_every_dependency_except_pyspark():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    expected = [dependency for dependency in dependencies if not dependency.startswith("pyspark")]
    lines = (ROOT / "conf" / "requirements-without-spark.txt").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == expected


def test_bundle_job_is_valid_and_sets_every_widget():
    from databricks.bundles.jobs import Job

    (job,) = read_bundle()["resources"]["jobs"].values()
    assert Job.from_dict(job).as_dict() == job
    task = job["tasks"][0]["notebook_task"]
    widget_names = re.findall(r'widgets.text\("(\w+)', (ROOT / task["notebook_path"]).read_text())
    assert set(task["base_parameters"]) == set(widget_names)


def test_bundle_uploads_only_the_package_jobs_and_notebooks():
    assert read_bundle()["sync"] == {"paths": ["jobs", "lib", "notebooks"]}


def test_volume_path_is_local_and_has_no_uri_scheme(monkeypatch):
    assert StoragePath.from_path("file:/data/a").path == "/data/a"
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    for volume_path in ("/Volumes/a/b/c", "dbfs:/Volumes/a/b/c"):
        directory = StoragePath.from_path(volume_path) / "d"
        assert directory.path == directory.uri == "/Volumes/a/b/c/d"
        assert directory.is_local
