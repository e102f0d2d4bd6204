"""Find the patients whose history contains a sequence of diseases."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def _match_part(histories: pa.Table, codes: Sequence[str], min_gap: int, max_gap: float) -> pd.DataFrame:
    code_lists = histories["codes"].combine_chunks()
    steps = pc.index_in(code_lists.flatten(), pa.array(codes, pa.string())).fill_null(-1).to_numpy()
    is_step = steps >= 0
    patients = pc.list_parent_indices(code_lists).to_numpy()[is_step]
    entry_days = pc.list_flatten(histories["dates"]).cast(pa.int32()).to_numpy()
    days = np.full((len(histories), len(codes)), np.nan)
    days[patients, steps[is_step]] = entry_days[is_step]  # a history has each code at most once
    gaps = np.diff(days)
    follows = ~np.isnan(days[:, 0]) & ((gaps >= min_gap) & (gaps <= max_gap)).all(axis=1)
    frame = histories.select(["stratum", "patient_id"]).to_pandas().assign(follows=follows)
    dates = {code: pd.to_datetime(days[:, index], unit="D") for index, code in enumerate(codes)}
    return frame.join(pd.DataFrame(dates).add_prefix("date_"))


def match_sequence(
    parts: Iterable[pa.Table], codes: Sequence[str], min_gap: int, max_gap: int | None
) -> Iterable[pd.DataFrame]:
    """Yield each part's patients, with `follows` and a column `date_CODE` for each of `codes`.

    A patient follows the sequence if each step comes `min_gap` to `max_gap` days after the previous one.
    """
    return (_match_part(part, codes, min_gap, max_gap or np.inf) for part in parts)
