"""The peer of the adjusted risks: DiNetxify's comorbidity strength, direction and trajectory steps.

    python tests/benchmarks/risks_peer.py DIRECTORY DISEASES

It runs in its fastest configuration: the simplest model (CN), one sampling per outcome, and every core. It
writes the histories that it analysed to DIRECTORY/phecodes.csv, and prints its seconds and counts as JSON.
"""

import json
import os
import sys
import time
from collections import Counter

import DiNetxify as peer
import pandas as pd


def prepare_data(directory, disease_count):
    """Load the registry into DiNetxify, and generate the pairs of its `disease_count` commonest phecodes."""
    patients = pd.read_csv(f"{directory}/patients.csv", parse_dates=["birth_date"])
    patients.assign(
        sex=(patients["sex"] == "F").astype(int),
        start="2003-12-31",
        end=patients["death_date"].fillna("2011-12-31"),
        age=(pd.Timestamp("2004-01-01") - patients["birth_date"]).dt.days / 365.25,
    ).to_csv(f"{directory}/phenotypes.csv", index=False)
    events = pd.read_csv(f"{directory}/events.csv")
    events["code"] += "9"  # the phecode mapping needs four-character codes
    events.to_csv(f"{directory}/records.csv", index=False)
    data = peer.DiseaseNetworkData("exposed-only cohort")
    id_column = {"Participant ID": "patient_id"}
    phenotype_columns = id_column | {"Sex": "sex", "Index date": "start", "End date": "end"}
    data.phenotype_data(f"{directory}/phenotypes.csv", phenotype_columns, ["age"])
    record_columns = id_column | {"Diagnosis code": "code", "Date of diagnosis": "date"}
    data.merge_medical_records(f"{directory}/records.csv", "ICD-10-WHO", record_columns)
    rows = []
    for patient, diagnosis_dates in data.diagnosis.items():
        rows += [(patient, date, code) for code, date in diagnosis_dates.items()]
    codes = [code for code, _ in Counter(row[2] for row in rows).most_common(disease_count)]
    histories = pd.DataFrame(rows, columns=["patient_id", "date", "code"])
    histories[histories["code"].isin(codes)].to_csv(f"{directory}/phecodes.csv", index=False)
    data.disease_pair(pd.DataFrame({"phecode": codes, "phewas_p_significance": True}))
    return data


def main(directory, disease_count):
    data = prepare_data(directory, int(disease_count))
    log_file = f"{directory}/log"
    timestamps = [time.perf_counter()]
    pairs = peer.comorbidity_strength(data, n_threshold=10, n_process=os.cpu_count(), log_file=log_file)
    timestamps.append(time.perf_counter())
    directions = peer.binomial_test(data, pairs, log_file=log_file)
    timestamps.append(time.perf_counter())
    risks = peer.disease_trajectory(
        data,
        pairs,
        directions,
        "CN",
        n_process=os.cpu_count(),
        matching_var_dict={"sex": "exact", "age": 2.5},
        covariates=["age"],
        global_sampling=True,
        log_file=log_file,
    )
    timestamps.append(time.perf_counter())
    seconds = pd.Series(timestamps).diff()[1:].tolist()
    print(json.dumps({"seconds": seconds, "directions": len(directions), "risks": len(risks)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
