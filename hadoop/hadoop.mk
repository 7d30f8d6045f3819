# The Hadoop targets. They need Linux; see docs/hadoop-development.md.
.PHONY: install-hadoop hadoop-up hadoop-down test-hadoop test-cluster bench-hadoop

install-hadoop: $(VENV)/.installed-hadoop ## Add Pydoop and the HDFS clients

# Two Kerberos bindings build from source, and optimising them would take minutes.
$(VENV)/.installed-hadoop: requirements/hadoop.txt hadoop/install-pydoop $(VENV)/.installed
	hadoop/install-system-packages
	CFLAGS="-O0 -g0" $(BIN)/python -m pip install --quiet --no-deps --requirement $<
	hadoop/install-pydoop $(BIN)/python
	@touch $@

hadoop-up: install-hadoop ## Start HDFS and YARN on this machine
	@$(BIN)/python hadoop/cluster.py up

hadoop-down: | $(BIN)/python ## Stop them
	@$(BIN)/python hadoop/cluster.py down

# A small job keeps only one core busy.
TWO_FILES_AT_ONCE := --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Both start the cluster unless it is up, and leave it as they found it.
test-hadoop: install-dev install-hadoop ## Run the tests on HDFS and YARN
	$(BIN)/python hadoop/cluster.py with $(BIN)/pytest tests/hadoop $(TWO_FILES_AT_ONCE) $(PYTEST_ARGS)

bench-hadoop: install-hadoop ## Time Nearkin beside Mahout on that cluster
	$(BIN)/python hadoop/cluster.py with $(BIN)/python -m benchmarks hadoop

test-cluster: install-dev install-hadoop ## Run the tests on three hosts with Kerberos (needs root)
	NEARKIN_HADOOP_SECURED=1 $(BIN)/python hadoop/cluster.py with $(BIN)/pytest tests/cluster $(PYTEST_ARGS)
