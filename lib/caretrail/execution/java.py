"""Find the Java runtime that a new SparkSession would use."""

import os
import re
import shutil
import subprocess

import pyspark

_INSTALL_HINT = "(for example `apt install {package}`), or set JAVA_HOME to it."


def get_supported_java_versions(spark_version: str) -> tuple[int, int | None]:
    """Return the oldest Java release that this Spark supports, and the newest if later ones fail.

    Before Spark 4.2, the bundled Hadoop calls `Subject.getSubject`, which raises an error from Java 23 on.
    """
    release = tuple(int(part) for part in spark_version.split(".")[:2])
    if release < (4, 0):
        return 8, 22
    return 17, 22 if release < (4, 2) else None


def diagnose_java() -> str | None:
    """Return why Spark cannot start with this machine's Java and how to fix it, or None if it can."""
    java_home = os.environ.get("JAVA_HOME")
    executable = shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None)
    min_version, max_version = get_supported_java_versions(pyspark.__version__)
    if max_version:
        hint = "Install Java 17 " + _INSTALL_HINT.format(package="openjdk-17-jre-headless")
    else:
        hint = f"Install Java {min_version} or later " + _INSTALL_HINT.format(package="default-jre-headless")
    banner = ""
    if executable:
        banner = subprocess.run([executable, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', banner)
    if not match:
        search_path = f"under JAVA_HOME ({java_home})" if java_home else "on the PATH"
        return f"Spark needs Java, and there is none {search_path}. {hint}"
    version = int(match[1])
    if version < min_version or (max_version and version > max_version):
        return f"Spark {pyspark.__version__} does not run on Java {version} ({executable}). {hint}"
    return None
