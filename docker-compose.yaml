# Airflow on PostgreSQL, with HDFS and YARN, for trying Nearkin on one machine. See docs/install.md.
name: nearkin

x-healthy: &healthy { condition: service_healthy }
x-done: &done { condition: service_completed_successfully }
x-patient: &patient { interval: 10s, timeout: 30s, retries: 6, start_period: 2m }
x-yarn: &yarn { NEARKIN_HADOOP_MEMORY_MB: "${YARN_MEMORY_MB:-6144}" }

x-nearkin: &nearkin
  build: { context: ., dockerfile: hadoop/Dockerfile }
  init: true

x-airflow: &airflow
  <<: *nearkin
  environment:
    NEARKIN_ROOT: hdfs://namenode:18020/nearkin
    NEARKIN_ENGINE: hadoop
    AIRFLOW_CONN_WEBHDFS_DEFAULT: webhdfs://nearkin@namenode:18021
    AIRFLOW_HOME: /var/lib/nearkin/airflow
    AIRFLOW__CORE__DAGS_FOLDER: /opt/nearkin/dags
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow:8080/execution/
    AIRFLOW__CORE__FERNET_KEY_CMD: cat /var/lib/nearkin/secrets/fernet
    AIRFLOW__API__BASE_URL: http://localhost:${AIRFLOW_PORT:-8080}
    AIRFLOW__API__SECRET_KEY_CMD: cat /var/lib/nearkin/secrets/api
    AIRFLOW__API_AUTH__JWT_SECRET_CMD: cat /var/lib/nearkin/secrets/jwt
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_CMD: cat /var/lib/nearkin/secrets/database-url
  volumes:
    - airflow:/var/lib/nearkin/airflow
    - secrets:/var/lib/nearkin/secrets:ro
    - ./nearkin.toml:/opt/nearkin/nearkin.toml:ro
  depends_on: { setup: *done }

services:
  secrets:
    <<: *nearkin
    command: [hadoop/docker-setup, secrets, /var/lib/nearkin/secrets]
    volumes: ["secrets:/var/lib/nearkin/secrets"]

  postgres:
    image: postgres:17
    environment: { POSTGRES_USER: airflow, POSTGRES_PASSWORD_FILE: /secrets/postgres }
    healthcheck: { <<: *patient, test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow] }
    depends_on: { secrets: *done }
    volumes: ["postgres:/var/lib/postgresql/data", "secrets:/secrets:ro"]

  namenode:
    <<: *nearkin
    hostname: namenode
    command: [hadoop/cluster.py, run, namenode]
    healthcheck: { <<: *patient, test: [CMD, hadoop/cluster.py, check, namenode] }
    ports: ["127.0.0.1:18021:18021"]
    volumes: ["namenode:/var/lib/nearkin/hadoop/data"]

  datanode:
    <<: *nearkin
    hostname: datanode
    command: [hadoop/cluster.py, run, datanode]
    healthcheck: { <<: *patient, test: [CMD, hadoop/cluster.py, check, datanode] }
    depends_on: { namenode: *healthy }
    volumes: ["datanode:/var/lib/nearkin/hadoop/data"]

  resourcemanager:
    <<: *nearkin
    hostname: resourcemanager
    command: [hadoop/cluster.py, run, resourcemanager]
    healthcheck: { <<: *patient, test: [CMD, hadoop/cluster.py, check, resourcemanager] }
    environment: *yarn
    ports: ["127.0.0.1:18022:18022"]

  nodemanager:
    <<: *nearkin
    hostname: nodemanager
    command: [hadoop/cluster.py, run, nodemanager]
    healthcheck: { <<: *patient, test: [CMD, hadoop/cluster.py, check, nodemanager] }
    environment: *yarn
    depends_on: { resourcemanager: *healthy }
    ports: ["127.0.0.1:18033:18033"]

  historyserver:
    <<: *nearkin
    hostname: historyserver
    command: [hadoop/cluster.py, run, historyserver]
    healthcheck: { <<: *patient, test: [CMD, hadoop/cluster.py, check, historyserver] }
    depends_on: { datanode: *healthy }
    ports: ["127.0.0.1:18023:18023"]

  setup:
    <<: *airflow
    command: [hadoop/docker-setup, airflow]
    depends_on: { postgres: *healthy, nodemanager: *healthy, historyserver: *healthy }

  airflow:
    <<: *airflow
    command: [airflow, api-server]
    healthcheck: { <<: *patient, test: [CMD, curl, --fail, "http://localhost:8080/api/v2/monitor/health"] }
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck: { <<: *patient, test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local] }
    depends_on: { airflow: *healthy }

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck: { <<: *patient, test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local] }

# Docker's name for a container's address ends in the network's name. The default has an underscore, which Java
# doesn't accept in a host name.
networks:
  default: { name: nearkin }

volumes:
  airflow:
  datanode:
  namenode:
  postgres:
  secrets:
