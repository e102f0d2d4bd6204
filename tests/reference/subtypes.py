"""The discovery tree as its paper describes it, with rare leaves merged. Imports nothing from caretrail."""


def find_tree_subtypes(rows, columns, min_size=0):
    """Return the subtypes as sets of row indices, splitting on the values of one column at a time."""
    subtypes = []

    def split_node(patients, remaining_columns):
        """Record the subtypes under a node. Return its unassigned patients if fewer than `min_size`."""
        if remaining_columns:
            column, *other_columns = remaining_columns
            unassigned = []
            for value in {rows[patient][column] for patient in patients}:
                branch = [patient for patient in patients if rows[patient][column] == value]
                unassigned += split_node(branch, other_columns)
            patients = unassigned
        if len(patients) < min_size or not patients:
            return patients
        subtypes.append(patients)
        return []

    subtypes.append(split_node(list(range(len(rows))), columns))
    return {frozenset(subtype) for subtype in subtypes if subtype}
