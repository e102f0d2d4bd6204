"""Run tasks in the driver or on Spark executors."""
