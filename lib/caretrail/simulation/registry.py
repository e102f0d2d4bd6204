"""Write a simulated registry in chunks of patients, so that memory use does not grow with its size."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from caretrail.config.study_file import resolve_settings
from caretrail.errors import InputError, format_setting
from caretrail.results.write_guard import check_write_location
from caretrail.simulation import infections, prescriptions, stays, symptoms
from caretrail.simulation.admissions import simulate_admissions
from caretrail.simulation.diseases import build_disease_model
from caretrail.simulation.population import PLANTED_RATIO, list_planted_steps, simulate_population
from caretrail.simulation.settings import SimulationSettings
from caretrail.storage.path import PathLike, StoragePath
from caretrail.storage.scratch import open_scratch_directory

_MANIFEST_FILE = "planted.json"


class _Simulator(NamedTuple):
    """One kind of registry. `simulate_chunk` returns its tables by name, and `text_files` are written once.

    Each chunk has a separate random stream, so changing `chunk_size` changes the data.
    """

    simulate_chunk: Callable[[pa.Array, np.random.Generator], dict[str, pa.Table]]
    table_names: list[str]
    planted: Sequence[Mapping[str, object]]
    text_files: dict[str, str]
    chunk_size: int = 200_000


def _build_simulator(settings: SimulationSettings) -> _Simulator:
    if settings.kind == "infections":
        weather_csv = infections.simulate_weather(settings.seed).to_csv(index=False)
        files = {"weather.csv": weather_csv, "study.toml": infections.STUDY_TOML}
        simulate_chunk = partial(infections.simulate_infections, seed=settings.seed)
        return _Simulator(simulate_chunk, ["events"], infections.PLANTED, files)
    if settings.kind == "symptoms":
        files = {"study.toml": symptoms.STUDY_TOML}
        return _Simulator(symptoms.simulate_symptoms, ["patients"], symptoms.PLANTED, files)
    if settings.kind == "stays":
        files = {"study.toml": stays.STUDY_TOML}
        table_names = ["observations", "outcomes", "truth"]
        return _Simulator(stays.simulate_stays, table_names, stays.PLANTED, files, chunk_size=50_000)
    if settings.kind == "prescriptions":
        drug_table = prescriptions.build_drug_table(settings.drugs)
        files = {"drug_names.csv": drug_table.to_pandas().to_csv(index=False)}
        simulate_chunk = partial(prescriptions.simulate_prescriptions, drug_count=settings.drugs)
        return _Simulator(simulate_chunk, ["events", "patients", "illnesses"], prescriptions.PLANTED, files)
    model = build_disease_model(settings.code_system)
    if settings.is_population:
        steps = [
            {"codes": codes, "ratio": PLANTED_RATIO, "sex": sex} for *codes, sex in list_planted_steps(model)
        ]
        return _Simulator(partial(simulate_population, settings=settings), ["events", "patients"], steps, {})
    planted = [asdict(trajectory) for trajectory in model.planted]
    return _Simulator(partial(simulate_admissions, settings=settings), ["events", "patients"], planted, {})


class SimulatedRegistry(NamedTuple):
    """The output of `simulate`.

    Attributes
    ----------
    events, patients
        The paths of the first two files that the `out` parameter of `simulate` lists for the kind.
    rows
        The row count of the first file.
    planted
        The planted patterns, as saved in `planted.json`.
    """

    events: str
    patients: str
    rows: int
    planted: list[dict[str, Any]]


def simulate(
    patients: int | None = None,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    **settings: object,
) -> SimulatedRegistry:
    """Write a registry of admissions, prescriptions, stays, infections or symptoms, with planted patterns.

    Parameters
    ----------
    patients
        The number of patients. Each has about 4.7 admissions in 8 years, or 35 prescriptions in 11.
    out
        The output directory. It receives `planted.json` and the files of the kind:

        - diagnoses: `events` and `patients`
        - prescriptions: `events`, `patients`, `illnesses` and `drug_names.csv`
        - stays: `observations`, `outcomes`, `truth` and `study.toml`
        - infections: `events`, `weather.csv` and `study.toml`
        - symptoms: `patients` and `study.toml`
    config
        The path of a study file. Arguments override its settings.
    **settings
        Any of `kind`, `seed`, `code_system`, `visits`, `positions`, `drugs` and `format`. Setting `frailty`,
        `surveillance`, `confounder` or `enrolment_gaps` simulates the diagnoses of a general population with
        known rates, in which each planted step has a rate ratio of 3.

    Returns
    -------
    SimulatedRegistry
        The paths of the first two files, the row count of the first, and the planted patterns.

    Raises
    ------
    InputError
        If a setting is invalid, or if a file in `out` would be overwritten and is not simulated.
    """
    overrides = {"patients": patients, "out": out} | settings
    resolved = resolve_settings(SimulationSettings, "simulate", config, overrides)
    output_directory = StoragePath.from_path(resolved.require_value("out"))
    simulator = _build_simulator(resolved)
    file_names = [f"{name}.{resolved.format}" for name in simulator.table_names] + list(simulator.text_files)
    check_write_location(output_directory / _MANIFEST_FILE)
    _check_replaceable(output_directory, file_names)
    planted = [dict(pattern) for pattern in simulator.planted]

    with open_scratch_directory(output_directory) as staging:
        row_count = _write_tables(simulator, resolved, staging)
        for name, text in simulator.text_files.items():
            (staging / name).write_text(text)
        sizes = {name: (staging / name).info.size for name in file_names}
        manifest = resolved.model_dump(exclude={"out"}) | {"bytes": sizes, "planted": planted}
        (staging / _MANIFEST_FILE).write_text(json.dumps(manifest, indent=2))
        for name in [_MANIFEST_FILE, *file_names]:
            (staging / name).move_to(output_directory / name)
    first_path, second_path = (str(output_directory / name) for name in file_names[:2])
    return SimulatedRegistry(first_path, second_path, row_count, planted)


def _write_tables(simulator: _Simulator, settings: SimulationSettings, directory: StoragePath) -> int:
    """Append each chunk of patients to the tables' files, and return the row count of the first table."""
    open_csv_writer = partial(pa.csv.CSVWriter, write_options=pa.csv.WriteOptions(quoting_style="none"))
    open_writer = open_csv_writer if settings.format == "csv" else pa.parquet.ParquetWriter
    writers = {}
    row_count = 0
    with ExitStack() as stack:
        for start in range(0, settings.patients, simulator.chunk_size):
            ids = _build_patient_ids(start, min(start + simulator.chunk_size, settings.patients))
            tables = simulator.simulate_chunk(ids, np.random.default_rng([settings.seed, start]))
            for name, table in tables.items():
                if name not in writers:
                    sink = stack.enter_context((directory / f"{name}.{settings.format}").open_for_writing())
                    writers[name] = stack.enter_context(open_writer(sink, table.schema))
                writers[name].write_table(table)
            row_count += len(tables[simulator.table_names[0]])
    return row_count


def _check_replaceable(directory: StoragePath, file_names: list[str]) -> None:
    """Allow overwriting only files whose size is in the manifest, since real data has the same file names."""
    if directory.info.is_file:
        raise InputError(f"{directory} is a file. Set {format_setting('out')} to a directory.")
    manifest_path = directory / _MANIFEST_FILE
    try:
        simulated_sizes = json.loads(manifest_path.read_bytes())["bytes"] | {
            _MANIFEST_FILE: manifest_path.info.size
        }
    except (OSError, ValueError, KeyError, TypeError):
        simulated_sizes = {}
    for name in [*file_names, _MANIFEST_FILE]:
        path = directory / name
        if path.exists() and simulated_sizes.get(name) != path.info.size:
            raise InputError(
                f"{path} exists and is not a simulated registry. Change {format_setting('out')}."
            )


def _build_patient_ids(start: int, stop: int) -> pa.Array:
    numbers = pa.array(np.arange(start, stop) + 1).cast(pa.string())
    return pc.binary_join_element_wise("P", pc.utf8_lpad(numbers, 8, "0"), "")
