"""Time every feature, through each entry point, against its fastest peer.

    python -m tests.benchmarks [NAME ...]

NAME is a prefix of case names, such as `tracking`, `startup` or `arrays`. Each job is timed once, from
process start to finished report. Its first run compiles the kernels, and later runs load them from the cache.
"""

import sys
import tempfile
from statistics import median

from tests.benchmarks import peers, seasonal_peer, subphenotype_arrays, tracking_arrays, trajectory_arrays
from tests.benchmarks.cases import CASES, build_trajectory_case
from tests.benchmarks.measurement import build_call_command, measure_command
from tests.registries import ROOT

# A peer is killed when it exceeds both time limits, or the memory limit. Its ratio is then marked "over".
MIN_PEER_TIMEOUT = 60
PEER_TIMEOUT_RATIO = 3
MAX_PEER_GIGABYTES = 12


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def measure_case(name, directory):
    case = CASES[name](directory)
    cli_command = ["caretrail", *case.arguments]
    python_command = [sys.executable, "-c", case.program]
    submit_command = [ROOT / "spark-submit.sh", *case.arguments]
    for command in case.setup_commands:
        measure_command(command)
    runs = []
    for command in (cli_command, cli_command, python_command, submit_command):
        case.reset_output()
        runs.append(measure_command(command, NUMBA_CACHE_DIR=f"{directory}/kernels"))
    cold_run, *warm_runs = runs
    durations = [run.seconds for run in (*warm_runs, cold_run)]
    peer_cell = ""
    cells = [f"{seconds:.1f} s" for seconds in durations]
    if case.peer_command:
        timeout = max(MIN_PEER_TIMEOUT, PEER_TIMEOUT_RATIO * max(run.seconds for run in warm_runs))
        peer = measure_command(case.peer_command, timeout=timeout, max_gigabytes=MAX_PEER_GIGABYTES)
        prefix = "over " if peer.was_killed else ""
        peer_cell = f"{prefix}{peer.seconds:.1f} s"
        cells = [f"{seconds:.1f} s, {prefix}{peer.seconds / seconds:.1f}x" for seconds in durations]
    print_row(name, peer_cell, *cells, f"{max(run.gigabytes for run in warm_runs):.1f} GB")


def measure_median_seconds(commands):
    """Return the median duration of each command over three alternating rounds."""
    rounds = [[measure_command(command).seconds for command in commands] for _ in range(3)]
    return list(map(median, zip(*rounds, strict=True)))


def measure_startup(directory):
    command = ["caretrail", *build_trajectory_case(directory, 5000, code_system="icd10", seed=3).arguments]
    commands = {
        "--help": ["caretrail", "--help"],
        "A bare session with one pandas UDF": build_call_command(peers.run_identity_udf),
        "5,000 patients": command,
        "With a session": [*command, "--master", "local[*]"],
        "With every stage on executors": [*command, "--executors", "always"],
    }
    for name, seconds in zip(commands, measure_median_seconds(commands.values()), strict=True):
        print_row(name, f"{seconds:.2f} s")


def measure_adjustment(directory):
    command = ["caretrail", *build_trajectory_case(directory, 643_358).arguments]
    adjusted, unadjusted = measure_median_seconds([command, [*command, "--no-adjust", "--null-runs", "0"]])
    cells = [f"{adjusted:.1f} s", f"{unadjusted:.1f} s", f"{adjusted / unadjusted - 1:+.0%}"]
    print_row("With adjustment and the null run, and without", *cells)


OTHER_BENCHMARKS = {
    "startup": measure_startup,
    "adjustment": measure_adjustment,
    "arrays-trajectories": lambda _: trajectory_arrays.main(),
    "arrays-tracking": lambda _: tracking_arrays.main(),
    "arrays-subphenotypes": lambda _: subphenotype_arrays.main(),
    "arrays-seasonal": lambda _: seasonal_peer.compare_k_selection(),
}


def main(prefixes):
    all_names = [*CASES, *OTHER_BENCHMARKS]
    names = [name for name in all_names if name.startswith(tuple(prefixes) or "")]
    if not names:
        sys.exit(f"The names are: {', '.join(all_names)}.")
    if names[0] in CASES:
        print_row("Case", "Peer", "Command line", "Python", "spark-submit.sh", "First run", "Memory")
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            if name in CASES:
                measure_case(name, directory)
            else:
                OTHER_BENCHMARKS[name](directory)


if __name__ == "__main__":
    main(sys.argv[1:])
