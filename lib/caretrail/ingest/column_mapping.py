"""Map the columns of a table to roles, such as `patient_id`, `date` and `code_1`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from caretrail.config.settings import Settings
from caretrail.errors import InputError, format_setting, raise_input_errors, suggest_name
from caretrail.ingest.eligibility.settings import Condition, ConditionSettings
from caretrail.ingest.settings import TableSettings

# The column names that are recognised without a setting, in order of preference. Matching ignores case,
# spaces and punctuation.
_DEFAULT_NAMES = {
    "patient_id": "patient_id person_id subject_id desynpuf_id bene_id".split(),
    "hour": "hour hours time".split(),
    "variable": "variable parameter".split(),
    "date": (
        "date diagnosis_date admission_date clm_admsn_dt prescription_date dispensing_date onset_date"
    ).split(),
    "code": "code icd_code icd9_code icd10_code diagnosis_code".split(),
    "rank": "rank seq_num".split(),
    "code_system": "code_system icd_version".split(),
    "sex": "sex gender gender_concept_id bene_sex_ident_cd".split(),
    "birth_date": "birth_date date_of_birth dob date_birth bene_birth_dt birth_year year_of_birth".split(),
    "death_date": "death_date date_of_death dod date_death bene_death_dt death_year year_of_death".split(),
    "start_date": "start_date observation_period_start_date".split(),
    "end_date": "end_date observation_period_end_date".split(),
}
PATIENT_DATE_ROLES = ("birth_date", "death_date", "start_date", "end_date")
PATIENT_ROLES = ("sex", *PATIENT_DATE_ROLES, "strata")
"""The roles that describe a patient. Their columns may be in the events table or in the patients table."""
_ROW_INDEX_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_CODE_STEM = r"code|dx|diag|diagnosis|diagnosiscode|icd(?:9|10)?(?:code|dgnscd)"
_NUMBERED_CODE_NAME = re.compile(rf"(?P<stem>{_CODE_STEM})(?P<position>\d{{1,2}})")
_UNNUMBERED_CODE_NAME = re.compile(rf"(primary|principal|main)?({_CODE_STEM})")
_MAX_LISTED_COLUMNS = 12


class LayoutMismatchError(InputError):
    """The table lacks the expected columns or mixes file formats. Another input layout may still match."""


@dataclass(frozen=True)
class ColumnSpec:
    """The `required` and `optional` roles of a table, and the rules for finding their columns.

    The role `code` expands to `code_1`, and in wide claims to `code_2` and so on.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...]
    settings: TableSettings
    default_code_names: tuple[str, ...] = ()
    """Candidate names of a single code column, in order of preference. They replace the diagnosis names."""
    is_auxiliary: bool = False
    """The table is not the events table, so only the settings for ids and patient roles apply to it."""
    maps_remaining_columns: bool = False
    """Without `variable` and `value` columns, each remaining column gets a role. Without an id column, each
    text file is one patient."""
    named_columns: tuple[tuple[str, str], ...] = ()
    """Pairs of a setting and a column that it selects. They get the roles `named_0`, `named_1` and so on."""
    event_kind: Literal["diagnoses", "drugs", ""] = ""
    """The kind of events to read. If it is empty, the table is read as flat, without layout detection."""
    default_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Candidate column names by role, which override the built-in ones."""
    allows_unquoted_tsv: bool = False
    """Quotes in tab-separated text are literal characters, unless the header contains one."""
    setting_names: Mapping[str, str] = field(default_factory=dict)
    """The setting that names a role's column, where it is not the default `<role>_column`."""


def format_code_role(position: int) -> str:
    return f"code_{position}"


def format_named_role(index: int) -> str:
    return f"named_{index}"


def map_covariate_roles(settings: TableSettings) -> dict[str, tuple[str, str]]:
    """Return the setting and the column name of each role: first `covariates`, then `baseline_columns`."""
    columns = [
        (setting, name)
        for setting in ("covariates", "baseline_columns")
        for name in getattr(settings, setting, ())
    ]
    return {f"covariate_{index}": column for index, column in enumerate(columns)}


def map_condition_roles(settings: Settings) -> dict[str, Condition]:
    """Return each condition of `where`, by the role of the column that it tests."""
    conditions = settings.conditions if isinstance(settings, ConditionSettings) else []
    return {f"condition_{index}": condition for index, condition in enumerate(conditions)}


def is_code_role(role: str) -> bool:
    return role.removeprefix("code_").isdigit()


def is_named_role(role: str) -> bool:
    return role.startswith("named_")


def is_remaining_column_role(role: str) -> bool:
    return role.startswith("other_")


def is_covariate_role(role: str) -> bool:
    return role.startswith("covariate_")


def is_condition_role(role: str) -> bool:
    return role.startswith("condition_")


def is_patient_role(role: str) -> bool:
    return role in PATIENT_ROLES or is_covariate_role(role) or is_condition_role(role)


def get_column_setting(role: str, spec: ColumnSpec) -> tuple[str | None, str | None]:
    """Return the name and the value of the setting that selects the column of `role`, if one applies."""
    if is_covariate_role(role):
        return map_covariate_roles(spec.settings)[role]
    if is_condition_role(role):
        return "where", map_condition_roles(spec.settings)[role].column
    setting_name = spec.setting_names.get(role, f"{role.removesuffix('_id').removesuffix('_date')}_column")
    applies_to_table = not spec.is_auxiliary or role == "patient_id" or is_patient_role(role)
    if applies_to_table and hasattr(spec.settings, setting_name):
        return setting_name, getattr(spec.settings, setting_name)
    return None, None


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@dataclass
class ColumnMapping:
    """A header, the column index of each role, and error messages that lack the table's label as subject."""

    header: list[str]
    indices: dict[str, int] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    @property
    def column_names(self) -> dict[str, str]:
        return {role: self.header[index] for role, index in self.indices.items()}

    def find_indices(self, role: str) -> list[int]:
        """Return the column index of `role` or, for a code role, the indices of all code columns."""
        return [
            index
            for other_role, index in self.indices.items()
            if other_role == role or (is_code_role(role) and is_code_role(other_role))
        ]

    def raise_errors(self, label: str) -> None:
        raise_input_errors([f"{label} {error}" for error in self.errors], LayoutMismatchError)

    def assign_role(self, role: str, candidate_names: Sequence[str]) -> bool:
        """Assign `role` to the first of `candidate_names` in the header, and return whether there was one."""
        for name in candidate_names:
            matches = [index for index, column in enumerate(self.header) if column == name]
            if not matches:
                key = _normalize_name(name)
                matches = [
                    index for index, column in enumerate(self.header) if _normalize_name(column) == key
                ]
            if len(matches) > 1:
                self.errors.append(f"has {len(matches)} columns named {name!r}.")
            if matches:
                self.indices[role] = matches[0]
                return True
        return False

    def add_missing_column_error(self, name: str, setting_name: str | None) -> None:
        # In a file without a header, `header` is a patient's row, which the message must not quote.
        data_pattern = r"\d{4}|^\W*\d" if self.indices else r"\d"
        if any(re.search(data_pattern, column) for column in self.header):
            hint = "" if self.indices else " The table needs a row of column names."
        else:
            columns = ", ".join(self.header[:_MAX_LISTED_COLUMNS])
            if len(self.header) > _MAX_LISTED_COLUMNS:
                columns += ", ..."
            hint = suggest_name(name, self.header) or f" Its columns are: {columns}."
        if setting_name:
            hint += f" Select the column with {format_setting(setting_name)}."
        self.errors.append(f"has no column {name!r}.{hint}")


def map_header(header: Sequence[str], spec: ColumnSpec) -> ColumnMapping:
    """Find the column of each role of `spec`. Errors are collected in the result, and not raised."""
    mapping = ColumnMapping([name.strip() for name in header])
    indices = mapping.indices
    for role in (*spec.required, *spec.optional):
        if role == "code":
            _assign_code_roles(mapping, spec)
        else:
            _assign_single_role(mapping, role, spec)
    if "date" in indices and indices["date"] == indices.get("start_date"):
        # These columns are the start and end of the event, not of follow-up.
        del indices["start_date"]
        indices.pop("end_date", None)
    _assign_named_roles(mapping, spec)
    for role, index in indices.items():
        # Error messages quote the values of every other role, so sharing this column would disclose ids.
        if role != "patient_id" and index == indices.get("patient_id"):
            mapping.errors.append(
                f"has its patient ids in {mapping.header[index]!r}, so that column cannot have another role."
            )
    if spec.maps_remaining_columns and not mapping.errors and not {"variable", "value"} <= indices.keys():
        _assign_remaining_columns(mapping)
    return mapping


def map_column_names(label: str, header: Sequence[str], spec: ColumnSpec) -> dict[str, str]:
    """Return each role's column name exactly as in `header`, or raise `LayoutMismatchError`."""
    mapping = map_header([str(name) for name in header], spec)  # pandas also allows numbers as names.
    mapping.raise_errors(label)
    return {role: header[index] for role, index in mapping.indices.items()}


def _assign_single_role(mapping: ColumnMapping, role: str, spec: ColumnSpec) -> None:
    setting_name, column = get_column_setting(role, spec)
    candidate_names = (
        [column] if column else list(spec.default_names.get(role) or _DEFAULT_NAMES.get(role, [role]))
    )
    if role == "patient_id" and spec.is_auxiliary:  # In an events table, "id" more likely numbers the rows.
        candidate_names += [*_DEFAULT_NAMES[role], "id"]
    # A patient role may be in either table, so `open_registry` checks it after both are open.
    is_required = role in spec.required or (column and not is_patient_role(role))
    if not mapping.assign_role(role, candidate_names) and is_required:
        mapping.add_missing_column_error(candidate_names[0], setting_name)


def _assign_named_roles(mapping: ColumnMapping, spec: ColumnSpec) -> None:
    used_indices = set()
    for index, (setting_name, name) in enumerate(spec.named_columns):
        role = format_named_role(index)
        if not mapping.assign_role(role, [name]):
            mapping.add_missing_column_error(name, setting_name)
            continue
        if mapping.indices[role] in used_indices:
            mapping.errors.append(
                f"has one column {name!r}, which is named twice. Check {format_setting(setting_name)}."
            )
        used_indices.add(mapping.indices[role])


def _assign_remaining_columns(mapping: ColumnMapping) -> None:
    mapping.indices.pop("variable", None)
    mapping.indices.pop("value", None)
    used_indices = set(mapping.indices.values())
    for index, name in enumerate(mapping.header):
        if index in used_indices or _ROW_INDEX_NAME.fullmatch(name):
            continue
        # The hex-encoded name is a valid Spark identifier, and does not depend on the order of the columns.
        role = f"other_{name.casefold().encode().hex()}"
        if mapping.indices.setdefault(role, index) != index:
            mapping.errors.append(f"has 2 columns named {name!r}.")


def _assign_code_roles(mapping: ColumnMapping, spec: ColumnSpec) -> None:
    columns = () if spec.is_auxiliary else getattr(spec.settings, "code_columns", ())
    if spec.default_code_names and not columns:
        if not mapping.assign_role(format_code_role(1), spec.default_code_names):
            mapping.add_missing_column_error("code", None if spec.is_auxiliary else "code_columns")
        return
    for position, name in enumerate(columns or _detect_code_columns(mapping), 1):
        if not mapping.assign_role(format_code_role(position), [name]):
            mapping.add_missing_column_error(name, "code_columns")


def _detect_code_columns(mapping: ColumnMapping) -> list[str]:
    """Return one diagnosis column or one numbered series. Add an error if the choice is ambiguous."""
    keys = {name: _normalize_name(name) for name in mapping.header}
    numbered_columns = sorted(
        (int(match["position"]), match["stem"], name)
        for name, key in keys.items()
        if (match := _NUMBERED_CODE_NAME.fullmatch(key))
    )
    if numbered_columns:
        first_position, first_stem, _ = numbered_columns[0]
        columns = [name for _, stem, name in numbered_columns if stem == first_stem]
        alternatives = [name for name, key in keys.items() if _UNNUMBERED_CODE_NAME.fullmatch(key)]
        alternatives += [name for _, stem, name in numbered_columns if stem != first_stem]
        if first_position > 1 and not alternatives:
            return ["code"]
    else:
        default_keys = map(_normalize_name, _DEFAULT_NAMES["code"])
        matches = [name for key in default_keys for name in keys if keys[name] == key]
        columns = matches[:1] or ["code"]
        alternatives = [] if _normalize_name(columns[0]) == "code" else matches[1:]
    if alternatives:
        mapping.errors.append(
            f"has both {columns[0]!r} and {alternatives[0]!r}. "
            f"List the diagnosis columns, primary first, in {format_setting('code_columns')}."
        )
    return columns


def check_same_roles(files: Sequence[tuple[str, Mapping[str, str]]]) -> None:
    """Require equal roles in all `files` of a table, each given as its label and its column names by role."""
    first_label, first_names = files[0]
    for label, column_names in files:
        all_names = {**first_names, **column_names}
        if differences := sorted(all_names[role] for role in first_names.keys() ^ column_names.keys()):
            raise InputError(
                f"{label} and {first_label} do not have the same columns ({', '.join(differences)})."
            )
