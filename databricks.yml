# A scheduled refresh on serverless compute: databricks bundle deploy --var volume=/Volumes/CATALOG/SCHEMA/VOLUME
# The volume holds study.toml, and the wheel and requirements that docs/databricks.md describes.
bundle:
  name: caretrail

# Without this list the whole checkout is uploaded, with any registry or result in it.
sync:
  paths:
    - jobs
    - lib
    - notebooks

variables:
  volume:
    description: The volume's path, without a final slash.

resources:
  jobs:
    caretrail_refresh:
      name: caretrail refresh
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: "0 30 2 * * ?"
        timezone_id: UTC
      tasks:
        - task_key: refresh
          max_retries: 1
          notebook_task:
            notebook_path: notebooks/refresh.py
            base_parameters:
              install_from: ${var.volume}
              study: ${var.volume}/study.toml
              out: ${var.volume}/versions

targets:
  production:
    default: true
