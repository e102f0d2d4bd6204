"""A nightly refresh for Airflow 3. A retry is safe, since a failed run leaves the last version intact."""

from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("caretrail_refresh", schedule="30 2 * * *", start_date=datetime(2025, 1, 1), catchup=False):
    BashOperator(
        task_id="refresh",
        bash_command="/opt/caretrail/spark-submit.sh --profile yarn refresh --config /data/study/study.toml",
        cwd="/opt/caretrail",  # where the profile finds environment.tar.gz
        retries=1,
    )
