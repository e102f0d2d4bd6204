"""Eligibility, decided one patient and one day at a time. Imports nothing from caretrail.

People are as in `person_time`. `rules` has the settings of that name, with dates as `date` objects, one code
prefix per diagnosis, and the required value of `smoking`.
"""

from datetime import date, timedelta


def is_enrolled(person, day):
    periods = [(person["start"], person["end"]), *person.get("periods", [])]
    return any((start or day) <= day <= (end or day) for start, end in periods)


def list_violations(person, day, rules, span, at_index=False):
    """Return the steps of the rules that the person does not satisfy on `day`, in the order of the flow."""
    birth = person["birth"]
    age = day.year - birth.year - ((day.month, day.day) < (birth.month, birth.day))
    codes_before = [code for event_day, code in person["events"] if event_day < day]
    codes_so_far = [code for event_day, code in person["events"] if event_day <= day]
    prior_days = (day - timedelta(offset) for offset in range(rules.get("prior_observation_days", -1) + 1))
    is_satisfied = {
        "where_0": "smoking" not in rules or person["smoking"] == rules["smoking"],
        "age": rules.get("min_age", age) <= age <= rules.get("max_age", age),
        "period": rules.get("eligible_from", date.min) <= day <= rules.get("eligible_until", date.max),
        "prior_observation": all(
            prior_day >= max(birth, span[0]) and is_enrolled(person, prior_day) for prior_day in prior_days
        ),
    }
    for index, prefix in enumerate(rules.get("require_diagnoses", [])):
        codes = codes_so_far if at_index else codes_before
        is_satisfied[f"required_{index}"] = any(code.startswith(prefix) for code in codes)
    excluded_prefixes = tuple(rules.get("exclude_diagnoses", []))
    is_satisfied["excluded"] = not any(code.startswith(excluded_prefixes) for code in codes_so_far)
    return [step for step, value in is_satisfied.items() if not value]


def find_onsets(person):
    """Return the first day of each three-character category."""
    return {code[:3]: day for day, code in sorted(person["events"], reverse=True)}
