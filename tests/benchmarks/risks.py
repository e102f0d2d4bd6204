"""Time pairs, directions and adjusted risks against DiNetxify on the same histories.

python -m tests.benchmarks.risks PEER_PYTHON [PATIENTS [DISEASES [SEED]]]

PEER_PYTHON is an interpreter with DiNetxify installed. Reading and the peer's pair generation are not timed.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import caretrail
from tests.benchmarks.measurement import measure_command, print_comparison

SETTINGS = {"code_system": "labels", "by_sex": False, "min_visits": 1, "max_length": 2, "quiet": True}
TIMED_STAGES = ("histories", "pairs", "adjust")


def main(peer_python, patient_count=100_000, disease_count=150, seed=11):
    with tempfile.TemporaryDirectory() as directory:
        patients = caretrail.simulate(patient_count, directory, code_system="icd10", seed=seed).patients
        peer_command = [peer_python, Path(__file__).with_name("risks_peer.py"), directory, str(disease_count)]
        peer = json.loads(measure_command(peer_command).stdout.splitlines()[-1])
        seconds = []
        for _ in range(3):
            result = caretrail.find_trajectories(f"{directory}/phecodes.csv", patients, **SETTINGS)
            seconds.append(sum(result.run["seconds"][stage] for stage in TIMED_STAGES))
    print("The peer:", peer)
    print(f"caretrail: {len(result.pairs):,} pairs and {len(result.relative_risks):,} risks, in {seconds} s")
    name = f"{int(patient_count):,} patients, {disease_count} phecodes"
    print_comparison(name, median(seconds), sum(peer["seconds"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
