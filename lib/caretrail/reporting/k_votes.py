"""Describe how often resampling chooses the same number of clusters."""

from collections.abc import Mapping

_MIN_STABLE_SHARE = 0.9
_MAX_ALTERNATIVES = 2


def describe_k_votes(reported_k: int, shares: Mapping[int, float], resample_noun: str) -> str:
    """Return one sentence on the stability of `reported_k`, from the share of resamples that chose each k."""
    share = shares.get(reported_k, 0.0)
    if share >= _MIN_STABLE_SHARE:
        return f"k = {reported_k} is stable: {share:.0%} of {resample_noun} choose it."
    alternatives = sorted((k for k in shares if k != reported_k and shares[k]), key=lambda k: (-shares[k], k))
    suffix = "".join(f", {shares[k]:.0%} choose {k}" for k in alternatives[:_MAX_ALTERNATIVES])
    return f"k = {reported_k} is not stable: {share:.0%} of {resample_noun} choose it{suffix}."
