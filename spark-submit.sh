#!/usr/bin/env bash
# Run a job from jobs/ with spark-submit. docs/deployment.md has the details.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# Arguments: the message, and the exit status (default 2).
exit_with_error() {
    echo "Error: $1" >&2
    exit "${2:-2}"
}

usage="Usage: spark-submit.sh [--profile NAME] [--graphframes] JOB [the job's options] [-- spark-submit's own options]
Jobs:$(for file in "$root"/jobs/*.py; do printf ' %s' "$(basename "$file" .py)"; done)
Profiles:$(for file in "$root"/conf/spark/*.conf; do printf ' %s' "$(basename "$file" .conf)"; done)"
profile="" graphframes=""
while [[ ${1:-} == --profile || ${1:-} == --graphframes ]]; do
    if [[ $1 == --profile ]]; then
        profile=$root/conf/spark/${2:-}.conf
        [[ -f $profile ]] || exit_with_error "There is no profile '${2:-}'."$'\n'"$usage"
        shift
    else
        graphframes=yes
    fi
    shift
done
case ${1:-} in
-h | --help) echo "$usage" && exit ;;
"") exit_with_error "Name a job."$'\n'"$usage" ;;
esac
job=$root/jobs/$(basename -- "$1" .py).py
[[ -f $job ]] || exit_with_error "There is no job '$1'."$'\n'"$usage"
shift

job_options=()
while (($#)) && [[ $1 != -- ]]; do
    job_options+=("$1")
    shift
done
spark_options=(${profile:+--properties-file "$profile"} "${@:2}")

# The master, from any option or properties file, determines whether the package must be sent to executors.
master="" properties_file=${SPARK_CONF_DIR:-${SPARK_HOME:-}/conf}/spark-defaults.conf py_files="" verbose="" previous_option=""
for option in ${job_options[@]+"${job_options[@]}"} ${spark_options[@]+"${spark_options[@]}"}; do
    case "$previous_option $option" in
    "--master "* | *" --master="*) master=${option#--master=} ;;
    *" spark.master="* | *" --conf=spark.master="*) master=${option#*spark.master=} ;;
    "--properties-file "* | *" --properties-file="*) properties_file=${option#--properties-file=} ;;
    "--py-files "* | *" --py-files="*) py_files=${option#--py-files=} ;;
    *" --verbose") verbose=yes ;;
    esac
    previous_option=$option
done
if [[ -z $master && -f $properties_file ]]; then
    master=$(awk -F '[ \t=]+' '$1 == "spark.master" { master = $2 } END { print master }' "$properties_file")
fi
master=${master:-${MASTER:-local[*]}}

spark_submit=$(PATH=${SPARK_HOME:+$SPARK_HOME/bin:}$PATH:$root/.venv/bin command -v spark-submit) ||
    exit_with_error "There is no spark-submit. Install caretrail as the README says, or set SPARK_HOME." 1
export PATH=$(dirname "$spark_submit"):$PATH # pyspark's launcher must find the Python of its environment
export PYSPARK_PYTHON=${PYSPARK_PYTHON:-$(command -v python3)}
python=${PYSPARK_DRIVER_PYTHON:-$PYSPARK_PYTHON}

[[ $profile != */standalone.conf && $profile != */kubernetes.conf || $master != local* ]] ||
    exit_with_error "This profile needs the cluster's address. Give --master after --."

options=(--master "$master")
if [[ -n $graphframes && -n ${GRAPHFRAMES_JAR:-} ]]; then
    options+=(--jars "$GRAPHFRAMES_JAR")
elif [[ -n $graphframes ]]; then
    graphframes_version=$("$python" -c 'from importlib.metadata import version; print(version("graphframes-py"))' 2>/dev/null) ||
        exit_with_error "--graphframes needs caretrail's extra: graphframes." 1
    [[ $("$spark_submit" --version 2>&1) =~ \ \ version\ ([0-9]+)\..*Scala\ version\ ([0-9]+\.[0-9]+) ]] ||
        exit_with_error "spark-submit --version gave no version. Name the jar in GRAPHFRAMES_JAR." 1
    options+=(--packages "io.graphframes:graphframes-spark${BASH_REMATCH[1]}_${BASH_REMATCH[2]}:$graphframes_version")
fi
if [[ $master == local || $master == local\[* ]]; then
    # Import from the directory rather than an archive, so that compiled kernels are cached between runs.
    export PYTHONPATH=$root/lib${PYTHONPATH:+:$PYTHONPATH} SPARK_LOCAL_IP=${SPARK_LOCAL_IP:-127.0.0.1}
    # Without any Spark option, a small job starts no session, as on the command line.
    [[ $master != "local[*]" || -f $properties_file || ${#spark_options[@]} -gt 0 ]] || export CARETRAIL_SESSION_ON_DEMAND=1
    local_settings=$("$python" -m caretrail.execution.local_mode "$master")
    while read -r setting; do
        # A setting in the properties file takes precedence.
        grep -qs "^${setting%%=*}[ =	]" "$properties_file" || options+=(--conf "$setting")
    done <<<"$local_settings"
else
    options+=(--conf "spark.pyspark.driver.python=$python") # a profile may set only the executors' Python
    archive_directory=$(mktemp -d)
    trap 'rm -rf "$archive_directory"' EXIT
    (cd "$root/lib" && "$python" -m zipfile -c "$archive_directory/caretrail.zip" caretrail)
    spark_options+=(--py-files "$archive_directory/caretrail.zip${py_files:+,$py_files}") # spark-submit uses only the last --py-files
fi
[[ -n $verbose ]] || export SPARK_SUBMIT_OPTS="-Dlog4j2.configurationFile=$root/conf/log4j2.properties ${SPARK_SUBMIT_OPTS:-}"

"$spark_submit" "${options[@]}" ${spark_options[@]+"${spark_options[@]}"} "$job" ${job_options[@]+"${job_options[@]}"} &
jvm_pid=$!
# Forward SIGTERM and SIGINT to the Python job, which is the JVM's child and would otherwise outlive it.
trap 'pkill -TERM -P "$jvm_pid" || kill -TERM "$jvm_pid"' TERM INT
until wait "$jvm_pid"; do
    status=$?
    kill -0 "$jvm_pid" 2>/dev/null || exit "$status"
done
