"""The kind of each column that the trajectory report releases."""

from caretrail.reporting.column_kinds import (
    COUNT,
    FINDING_COUNT,
    LABEL,
    REQUIRED_COUNT,
    ColumnKind,
    Estimate,
    Percentage,
    PValue,
    Rate,
    RatioLimit,
)

Kinds = dict[str, ColumnKind]


def _declare_columns(names: str, kind: ColumnKind) -> Kinds:
    return dict.fromkeys(names.split(), kind)


_STRATUM = _declare_columns("stratum_index stratum", LABEL)
_PAIR_CELLS = ("patients", "only_a", "only_b", "neither")
_RISK_EVENTS = ("events", "unexposed_events", "adjusted_events")
_LAST_STEP_EVENTS = ("events_with", "events_without")
# Each `Rate` is given as its denominator: person-years, or expected deaths.
_MORTALITY: Kinds = {
    "deaths": COUNT,
    "deaths_per_1000_years": Rate("deaths", 1000),
    "smr": Rate("deaths"),
    **_declare_columns("smr_lower smr_upper", Estimate("deaths")),
}

STRATA = _declare_columns("stratum slug title group", LABEL) | {"patients": REQUIRED_COUNT}
YEARS: Kinds = {"year": LABEL, "patients": REQUIRED_COUNT}
PREVALENCE: Kinds = {
    **_STRATUM,
    "code": LABEL,
    "patients": REQUIRED_COUNT,
    "stratum_patients": COUNT,
    "percent": Percentage("patients", "stratum_patients"),
    **_MORTALITY,
}
CHARACTERISTICS: Kinds = {
    **_STRATUM,
    **_declare_columns("characteristic level", LABEL),
    **_declare_columns("patients stratum_patients", COUNT),
    "percent": Percentage("patients", "stratum_patients"),
    **_declare_columns("median lower_quartile upper_quartile", Estimate("patients", digits=3)),
}
PAIRS: Kinds = {
    **_STRATUM,
    **_declare_columns("code_a code_b significant association direction adjusted_direction", LABEL),
    "patients": REQUIRED_COUNT,
    **_declare_columns("a_first b_first only_a only_b neither", COUNT),
    **_declare_columns("odds_ratio odds_ratio_lower odds_ratio_upper", Estimate(*_PAIR_CELLS)),
    **_declare_columns("expected relative_risk phi", Estimate(*_PAIR_CELLS)),
    "log10_p": PValue(*_PAIR_CELLS, is_log10=True),
}
RISKS: Kinds = {
    **_STRATUM,
    **_declare_columns("exposure outcome survives verdict", LABEL),
    "events": REQUIRED_COUNT,
    **_declare_columns("unexposed_events adjusted_events", COUNT),
    "rr": Estimate(*_RISK_EVENTS),
    **_declare_columns("age_sex_rr crude_rr", Estimate("events", "unexposed_events")),
    **_declare_columns("lower upper", RatioLimit("rr", "adjusted_events", "unexposed_events")),
    **_declare_columns("age_sex_lower age_sex_upper", RatioLimit("age_sex_rr", "events", "unexposed_events")),
    "log10_q": PValue(*_RISK_EVENTS, is_log10=True, is_banded=True),
    **_declare_columns("median_days lower_quartile_days upper_quartile_days", Estimate("events")),
    "median_years": Estimate("events"),
}
TRAJECTORIES: Kinds = {
    **_STRATUM,
    **_declare_columns("codes mean_years cluster subcluster supported last_step_raised", LABEL),
    "patients": REQUIRED_COUNT,
    **_MORTALITY,
    **_declare_columns("events_with events_without", COUNT),
    "last_step_rr": Estimate(*_LAST_STEP_EVENTS),
    **_declare_columns("last_step_lower last_step_upper", RatioLimit("last_step_rr", *_LAST_STEP_EVENTS)),
}
MEAN_GAPS: Kinds = {"patients": COUNT, "years": Estimate("patients")}
CLUSTERS: Kinds = {
    **_STRATUM,
    **_declare_columns("cluster name stability", LABEL),
    **_declare_columns("trajectories supported", FINDING_COUNT),
    "patients": REQUIRED_COUNT,
    **_declare_columns("resampled shuffled", Estimate("patients", decimals=2)),
}
SUBCLUSTERS: Kinds = {
    **_STRATUM,
    **_declare_columns("cluster subcluster sections", LABEL),
    "trajectories": FINDING_COUNT,
    "patients": REQUIRED_COUNT,
}
SWEEP: Kinds = {
    **_declare_columns("stratum threshold", LABEL),
    **_declare_columns("clusters large_clusters largest", FINDING_COUNT),
    **_declare_columns("fragmentation merging", Estimate(decimals=4)),  # shares of trajectories
}
PREDICTION_SCORES: Kinds = {
    **_declare_columns("stratum model", LABEL),
    "patients": REQUIRED_COUNT,
    **_declare_columns("predictions top_1_hits top_10_hits", COUNT),
    "top_1_percent": Percentage("top_1_hits", "predictions"),
    "top_10_percent": Percentage("top_10_hits", "predictions"),
    **_declare_columns("log_loss gain gain_lower gain_upper", Estimate("patients", decimals=3)),
    "days_error": Estimate("patients"),
}
CALIBRATION: Kinds = {
    **_declare_columns("model from_probability", LABEL),
    **_declare_columns("forecasts hits", REQUIRED_COUNT),
    "predicted": Estimate("forecasts"),
    "observed": Percentage("hits", "forecasts"),
}
