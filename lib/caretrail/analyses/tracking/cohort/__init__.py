"""Read the input tables, select the cohort, and count its prescriptions by age."""
