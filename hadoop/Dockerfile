# One image serves Hadoop's daemons and Airflow, so that the nodes have the Python that submits their jobs.
FROM python:3.11-bookworm

COPY hadoop/install-system-packages /usr/local/sbin/
RUN install-system-packages && rm -r /var/lib/apt/lists/* \
    && useradd --create-home nearkin \
    && install -d -o nearkin /opt/nearkin /var/lib/nearkin /var/lib/nearkin/airflow /var/lib/nearkin/secrets
USER nearkin
WORKDIR /opt/nearkin
ENV NEARKIN_HADOOP_STATE=/var/lib/nearkin/hadoop

# Starting the cluster once fetches its jars, and archives the classes that jobs load.
COPY --chown=nearkin hadoop hadoop
RUN hadoop/cluster.py with true && rm -r "$NEARKIN_HADOOP_STATE" && mkdir -p "$NEARKIN_HADOOP_STATE/data"

COPY --chown=nearkin . .
RUN make install-hadoop \
    && .venv/bin/pip install --quiet --constraint requirements.txt --requirement hadoop/docker-requirements.txt \
    && rm -rf ~/.m2 ~/.cache/pip
RUN .venv/bin/nearkin compile

ENV NEARKIN_HADOOP_SEPARATE_HOSTS=1 \
    HADOOP_HOME=/opt/nearkin/hadoop \
    HADOOP_CONF_DIR=/var/lib/nearkin/hadoop/conf \
    PATH=/opt/nearkin/.venv/bin:/opt/nearkin/hadoop/bin:$PATH
RUN hadoop/cluster.py configure
