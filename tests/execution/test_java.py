import pyspark
import pytest

from caretrail.execution.java import diagnose_java


@pytest.mark.parametrize(
    ("spark_version", "java_version", "is_supported"),
    [
        ("3.5.2", "1.8.0_402", True),
        ("3.5.2", "17.0.9", True),
        ("3.5.2", "25.0.3", False),
        ("4.0.1", "11.0.2", False),
        ("4.1.0", "25.0.3", False),
        ("4.3.0", "25.0.3", True),
    ],
)
def test_java_version_is_checked_against_spark(
    tmp_path, monkeypatch, spark_version, java_version, is_supported
):
    executable = tmp_path / "bin" / "java"
    executable.parent.mkdir()
    executable.write_text(f"#!/bin/sh\necho 'openjdk version \"{java_version}\"' >&2\n")
    executable.chmod(0o700)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr(pyspark, "__version__", spark_version)
    assert (diagnose_java() is None) == is_supported
