"""Cohort selection and history vectors."""
