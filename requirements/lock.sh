#!/bin/sh
# Pins every set for all platforms and for Python 3.11 on. Pins that still fit stay; pass --upgrade to move them.
set -eu
cd "$(dirname "$0")/.."

pin() {
    uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate "$@"
}

echo 'apache-airflow<3.4' | pin pyproject.toml --extra airflow --constraint - --output-file requirements.txt "$@"
sed -i.old '1i\
# What `make demo` needs, pinned by `make lock`. The Hadoop set is in requirements/hadoop.txt.
' requirements.txt
rm requirements.txt.old
for group in dev bench; do
    pin --group "$group" --constraint requirements.txt --output-file "requirements/$group.txt" "$@"
done
pin pyproject.toml --extra hdfs --constraint requirements.txt "$@" | grep -vxFf requirements.txt > requirements/hadoop.txt
# What differs under Airflow 3.4. Starting from the same pins, only those move that must.
moved=$(mktemp)
cp requirements.txt "$moved"
pin pyproject.toml --extra airflow --upgrade-package 'apache-airflow>=3.4,<3.5' --output-file "$moved"
grep -vxFf requirements.txt "$moved" > requirements/airflow-3.4.txt
rm "$moved"
