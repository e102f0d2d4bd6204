"""Adopt an existing SparkSession, or start one that is sized for this machine."""

import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import TypeGuard

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from caretrail.arrays import get_cpu_count, get_memory_bytes
from caretrail.config.settings import RunSettings
from caretrail.errors import CaretrailError, InputError, format_setting
from caretrail.execution.java import diagnose_java
from caretrail.execution.local_mode import build_local_settings, get_local_core_count

_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(, ?\d+)?\])?|local-cluster\[.+\]|yarn|(spark|k8s)://.+")
ON_DEMAND_VARIABLE = "CARETRAIL_SESSION_ON_DEMAND"
"""spark-submit.sh sets this when it has no Spark options, and so has started a JVM but no session."""

# pyspark issues this for every UDF under pandas 3 (SPARK-55965). The tests run every UDF under pandas 3.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)


def is_spark_frame(table: object) -> TypeGuard[DataFrame]:
    """Test by attribute, because Spark Connect frames have a different class."""
    return hasattr(type(table), "sparkSession")


def find_existing_session(master: str | None) -> SparkSession | None:
    """Return the active session, or the one that this process's launcher has configured, if any."""
    try:
        session = SparkSession.active()
    except PySparkException:
        if "PYSPARK_GATEWAY_PORT" not in os.environ and "SPARK_REMOTE" not in os.environ:
            return None
        session = SparkSession.builder.getOrCreate()
    actual_master = get_master(session) if master else ""
    if master and master != actual_master and not all(map(get_local_core_count, (master, actual_master))):
        raise InputError(
            f"{format_setting('master')} is {master!r}, but this process already has a session on "
            f"{actual_master!r}. With spark-submit.sh, give the master after `--`."
        )
    return session


def get_session(master: str | None = None, *, verbose: bool = False) -> SparkSession:
    """Return the existing session unchanged, or start one. It is never stopped, and ends with the process."""
    return find_existing_session(master) or _start_session(master or f"local[{get_cpu_count()}]", verbose)


def get_conf_value(session: SparkSession, key: str) -> str:
    try:
        return session.conf.get(key, None) or ""
    except PySparkException:  # Databricks serverless refuses most keys
        return ""


def get_master(session: SparkSession) -> str:
    return get_conf_value(session, "spark.master")


class LazySession:
    """The SparkSession of a run. It starts on first access to `spark`; until then `session` may be None."""

    def __init__(self, settings: RunSettings, session: SparkSession | None) -> None:
        self.is_forced = settings.executors == "always"
        self.session = session
        self._settings = settings

    @cached_property
    def spark(self) -> SparkSession:
        settings = self._settings
        self.session = self.session or get_session(settings.master, verbose=settings.verbose)
        if not (settings.scratch or settings.out or get_master(self.session).startswith("local")):
            raise InputError(
                f"On a cluster, set {format_setting('scratch')} to a directory that executors share."
            )
        return self.session

    @cached_property
    def lacks_java(self) -> bool:
        return not (self.is_spark_requested() or self.has_session()) and diagnose_java() is not None

    def has_session(self) -> bool:
        """Return whether a session exists, without starting one."""
        self.session = self.session or find_existing_session(self._settings.master)
        return self.session is not None

    def has_table(self, name: str) -> bool:
        try:
            return self.spark.catalog.tableExists(name)
        except AnalysisException:  # `name` is not a valid identifier
            return False

    def is_spark_requested(self) -> bool:
        """Return whether the user provided a session, a master or `executors=always`."""
        has_user_session = not os.environ.get(ON_DEMAND_VARIABLE) and self.has_session()
        return has_user_session or bool(self._settings.master) or self.is_forced

    def prepare_session(self, *, is_small: bool) -> None:
        """Start Spark if it is requested or the input is large, so a missing JVM fails before any reading."""
        if self.is_spark_requested() or not is_small:
            self.session = self.spark


def _start_session(master: str, verbose: bool) -> SparkSession:
    if not _MASTER.fullmatch(master):
        raise InputError(
            f"{format_setting('master')} is {master!r}. "
            "It should be like local[4], spark://host:7077, yarn or k8s://..."
        )
    if java_error := diagnose_java():
        raise CaretrailError(java_error)
    builder = SparkSession.builder.appName("caretrail").master(master)
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    if get_local_core_count(master):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ["PYSPARK_PYTHON"] = sys.executable  # the one Python known to have this package
        builder = builder.config(
            map=dict(build_local_settings(get_local_core_count(master), get_memory_bytes()))
        )
    else:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    with tempfile.TemporaryFile() as log:
        try:
            with nullcontext() if verbose else _redirect_stderr(log.fileno()):
                return builder.getOrCreate()
        except Exception as error:
            log.seek(0)
            log_lines = [
                line for line in log.read().decode(errors="replace").splitlines() if line[:1].strip()
            ]
            cause = "\n".join([*log_lines[-5:], *str(error).splitlines()[:2]])
            raise CaretrailError(f"Spark did not start on {master}:\n{cause}") from error


@contextmanager
def _redirect_stderr(descriptor: int) -> Iterator[None]:
    """The JVM inherits the redirected descriptor, so its log never reaches the console."""
    sys.stderr.flush()
    saved_descriptor = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
