"""The jobs that are timed. Each builder writes its job's input to `directory`."""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from caretrail import simulate
from tests.benchmarks import peers
from tests.benchmarks.measurement import build_call_command
from tests.series import draw_weather_series

WEATHER_COLUMNS = "temp,humidity,dew_point,pressure"
SUBTYPE_COLUMNS = "sex,family_history,side,tremor,rigidity,bradykinesia"


class Case(NamedTuple):
    arguments: list  # for the command line
    program: str  # the same job, as Python source
    peer_command: list | None = None
    setup_commands: tuple = ()  # run once, and not timed
    reset_output: Callable = lambda: None  # called before each run


def build_case(subcommand, function_name, *tables, **settings):
    arguments = [subcommand, *tables]
    for name, value in settings.items():
        arguments += [f"--{name.replace('_', '-')}", str(value)]
    return Case(arguments, f"import caretrail; caretrail.{function_name}(*{tables}, **{settings})")


def build_trajectory_case(directory, size, cutoff=10, **simulation_options):
    events, patients, *_ = simulate(size, directory, **simulation_options)
    settings = {"patients": patients, "min_patients": cutoff, "diagnoses": "all", "out": f"{directory}/out"}
    case = build_case("trajectories", "find_trajectories", events, **settings)
    peer_command = [sys.executable, "-m", "tests.benchmarks.prefixspan", events, patients, str(cutoff)]
    return case._replace(peer_command=peer_command)


def build_tracking_case(directory, size, **simulation_options):
    events, patients, *_ = simulate(size, directory, kind="prescriptions", **simulation_options)
    tables = {"patients": patients, "illnesses": patients.replace("patients.", "illnesses.")}
    case = build_case("tracking", "track_clusters", events, **tables, out=f"{directory}/out")
    return case._replace(peer_command=build_call_command(peers.run_mcl_by_age, f"{directory}/out"))


def build_subphenotype_case(directory, size, **simulation_options):
    events, outcomes, *_ = simulate(size, directory, kind="stays", **simulation_options)
    settings = {"outcomes": outcomes, "config": f"{directory}/study.toml", "out": f"{directory}/out"}
    case = build_case("subphenotypes", "find_subphenotypes", events, **settings)
    return case._replace(peer_command=build_call_command(peers.run_consensus_kmeans, f"{directory}/out"))


def build_seasonal_case(directory, day_count, seed):
    path = f"{directory}/series.csv"
    draw_weather_series(seed, day_count).to_csv(path, index=False)
    settings = {"outcome": "cases", "weather": WEATHER_COLUMNS, "out": f"{directory}/out"}
    case = build_case("seasonal", "find_seasonal_patterns", path, **settings)
    peer_command = [sys.executable, "-m", "tests.benchmarks.seasonal_peer", path, f"{directory}/peer"]
    return case._replace(peer_command=peer_command)


def build_subtype_case(directory, size, peer, seed):
    path = simulate(size, directory, kind="symptoms", seed=seed).events
    case = build_case("subtypes", "find_subtypes", path, columns=SUBTYPE_COLUMNS, out=f"{directory}/out")
    return case._replace(peer_command=build_call_command(peer, path, SUBTYPE_COLUMNS, f"{directory}/peer"))


def build_derived_case(subcommand, directory, size):
    """Build `predict` or `compare`, which take the result of one registry and the events of another."""
    source_case = build_trajectory_case(f"{directory}/first", size, code_system="icd10", seed=31)
    events, patients, *_ = simulate(size, directory, code_system="icd10", seed=32)
    settings = {"patients": patients, "out": f"{directory}/out"}
    case = build_case(subcommand, subcommand, f"{directory}/first/out", events, **settings)
    return case._replace(setup_commands=(["caretrail", *source_case.arguments],))


def build_check_case(directory, size):
    events, patients, *_ = simulate(size, directory, code_system="icd10", seed=33)
    return build_case("check", "check", events, patients=patients)


def build_refresh_case(directory, size):
    """Build the second version of a refresh whose first version has 90% as many patients."""
    earlier = simulate(size * 9 // 10, f"{directory}/earlier", code_system="icd10", seed=34)
    events, patients, *_ = simulate(size, directory, code_system="icd10", seed=34)
    first_case = build_case(
        "refresh", "run_refresh", earlier.events, patients=earlier.patients, out=f"{directory}/first"
    )

    def reset_output():
        shutil.rmtree(f"{directory}/out", ignore_errors=True)
        shutil.copytree(f"{directory}/first", f"{directory}/out")

    case = build_case("refresh", "run_refresh", events, patients=patients, out=f"{directory}/out")
    return case._replace(setup_commands=(["caretrail", *first_case.arguments],), reset_output=reset_output)


LONG_HISTORIES = {"code_system": "icd10", "visits": 8, "positions": 4, "format": "parquet"}
CASES = {
    "trajectories-small": partial(build_trajectory_case, size=5000, code_system="icd10", seed=41),
    "trajectories-paper": partial(build_trajectory_case, size=643_358),
    "trajectories-long": partial(build_trajectory_case, size=60_000, cutoff=100, seed=42, **LONG_HISTORIES),
    "tracking-small": partial(build_tracking_case, size=2000, seed=43),
    "tracking-paper": partial(build_tracking_case, size=30_111, seed=44),
    "tracking-diverse": partial(build_tracking_case, size=10_000, drugs=200, format="parquet", seed=45),
    "subphenotypes-paper": partial(build_subphenotype_case, size=1036, seed=46),
    "subphenotypes-tenfold": partial(build_subphenotype_case, size=10_360, format="parquet", seed=47),
    "seasonal-paper": partial(build_seasonal_case, day_count=2848, seed=48),
    "seasonal-tenfold": partial(build_seasonal_case, day_count=28_480, seed=49),
    "subtypes-small": partial(build_subtype_case, size=2000, peer=peers.run_pandas_group_by, seed=50),
    "subtypes-large": partial(build_subtype_case, size=10_000_000, peer=peers.run_spark_group_by, seed=51),
}
for name, builder in {
    "predict": partial(build_derived_case, "predict"),
    "compare": partial(build_derived_case, "compare"),
    "check": build_check_case,
    "refresh": build_refresh_case,
}.items():
    CASES |= {f"{name}-small": partial(builder, size=5000), f"{name}-large": partial(builder, size=300_000)}
