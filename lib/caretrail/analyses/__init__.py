"""The analyses, their registry, and the context in which they run."""

from caretrail.analyses import registry  # noqa: F401 (a study file may have a section for any analysis)
