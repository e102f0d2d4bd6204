"""The executor tasks that route histories to shards and mine one shard.

A shard owns the trajectories that start with certain steps a → b, all of one stratum. It needs the complete
history of each patient who has one of those steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from caretrail.analyses.trajectories.cohort.vectors import GapLimits, expand_ranges, to_offsets
from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting
from caretrail.execution.partitions import Partition
from caretrail.kernels.histories import route_to_shards
from caretrail.kernels.matching import search_common_trajectories

_MASK_BITS = 63  # the non-sign bits of the kernel's int64 masks


@dataclass(frozen=True)
class SearchPlan:
    """The division and the limits of a search. Steps are flat indices into (stratum, a, b) of `shape`."""

    shape: tuple[int, ...]
    first_steps: Array
    shards: Array  # the shard of each first step
    cutoffs: Array  # the minimum support, by trajectory length
    max_trajectories: int
    max_work: int  # the setting `max_steps`, which counts the search's operations
    gaps: GapLimits
    allowed_steps: Array | None = None  # None allows every step

    @property
    def shard_count(self) -> int:
        return int(self.shards.max(initial=-1)) + 1

    def check_limits(self, trajectory_count: int, work: int) -> None:
        if trajectory_count > self.max_trajectories:
            cause = f"There are over {self.max_trajectories:,} common trajectories"
            raise _build_limit_error(cause, "max_trajectories")
        if work > self.max_work:
            cause = f"The search for trajectories takes over {self.max_work:,} steps"
            raise _build_limit_error(cause, "max_steps")


def _build_limit_error(cause: str, setting: str) -> InputError:
    return InputError(
        f"{cause}. Raise {format_setting('min_patients')}, lower {format_setting('max_length')}, or use only "
        f"primary diagnoses. If there is enough time and memory, raise {format_setting(setting)}."
    )


def route_histories(histories: ArrayDict, plan: SearchPlan) -> Iterator[tuple[int, ArrayDict]]:
    """Yield each shard that needs any of these histories, with the fragment that contains them."""
    offsets, codes, days, strata = (histories[name] for name in ("offsets", "codes", "days", "strata"))
    step_shards = np.full(plan.shape, -1, np.int32)
    step_shards.ravel()[plan.first_steps] = plan.shards
    successor_ranges = plan.gaps.find_successor_ranges(offsets, days)
    keys = route_to_shards(offsets, codes, *successor_ranges, strata, step_shards, plan.shard_count)
    # A key is `shard * patient_count + patient`. Without keys, np.split still returns one array.
    key_shards, key_patients = np.divmod(np.sort(keys), max(len(strata), 1))
    shards, starts = np.unique(key_shards, return_index=True)
    for shard, patients in zip(shards.tolist(), np.split(key_patients, starts[1:]), strict=False):
        lengths = offsets[patients + 1] - offsets[patients]
        entries = expand_ranges(offsets[patients], lengths)
        yield shard, {"codes": codes[entries], "days": days[entries], "lengths": lengths.astype(np.int16)}


def search_shard_or_raise(shard: int, fragments: list[ArrayDict], plan: SearchPlan) -> Partition:
    """Search the shard, and raise `InputError` if it alone exceeds a limit."""
    partition = search_shard(shard, fragments, plan)
    plan.check_limits(*partition.summary["totals"])
    return partition


def search_shard(shard: int, fragments: list[ArrayDict], plan: SearchPlan) -> Partition:
    """Search until a limit is exceeded. The summary's `totals` has the trajectory count and the work."""
    # The result must not depend on the order in which the fragments arrive.
    fragments = sorted(fragments, key=lambda fragment: fragment["days"].tobytes())
    codes, days, lengths = (
        np.concatenate([fragment[name] for fragment in fragments]) for name in ("codes", "days", "lengths")
    )
    offsets = to_offsets(lengths)
    entry_patients = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    strata, a, b = np.unravel_index(plan.first_steps[plan.shards == shard], plan.shape)
    is_first_step = np.zeros(plan.shape[1:], bool)
    is_first_step[a, b] = True
    is_allowed = np.full(plan.shape, plan.allowed_steps is None)
    if plan.allowed_steps is not None:
        is_allowed.ravel()[plan.allowed_steps] = True
    # Each of the most frequent codes has a bit in the kernel's mask of a patient's codes.
    code_bits = np.zeros(plan.shape[1], np.int64)
    frequent_codes = np.argsort(-np.bincount(codes, minlength=len(code_bits)), kind="stable")[:_MASK_BITS]
    code_bits[frequent_codes] = 1 << np.arange(len(frequent_codes))

    histories = (offsets, codes, days, *plan.gaps.find_successor_ranges(offsets, days), entry_patients)
    limits = (plan.cutoffs, plan.max_trajectories, plan.max_work)
    rows, work = search_common_trajectories(
        *histories, code_bits, is_first_step, is_allowed[strata[0]], *limits
    )
    max_length = len(plan.cutoffs) - 1
    rows = rows.reshape(-1, 1 + 2 * max_length)  # support, codes padded with -1, sums of days
    return Partition({"rows": rows, "stratum": strata[0]}, {"totals": np.array([len(rows), work])})
