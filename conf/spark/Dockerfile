# An image for executors. From the repository's root:
#   docker build -f conf/spark/Dockerfile --build-arg SPARK_IMAGE=IMAGE -t caretrail .
# IMAGE is a Spark image with Python 3.11 or later, such as Spark's own bin/docker-image-tool.sh -p makes.
ARG SPARK_IMAGE
FROM ${SPARK_IMAGE}
USER root
COPY . /opt/caretrail
RUN pip install --no-cache-dir -r /opt/caretrail/conf/requirements-without-spark.txt \
    && pip install --no-cache-dir --no-deps /opt/caretrail
ENV NUMBA_CACHE_DIR=/tmp/numba
USER 185
