"""Simulated registries with planted patterns."""

import caretrail.analyses  # noqa: F401 (registers the study file's sections, which `simulate` must skip)
