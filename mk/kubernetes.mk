# The programs of a real one-node cluster, for tests/support/cluster.py.
KUBERNETES := $(VENV)/kubernetes

.PHONY: jobs bench-kubernetes

ifneq ($(shell command -v micromamba),)
setup:: $(KUBERNETES)/bin/kubelet
endif

$(KUBERNETES)/bin/kubelet: | $(READY)
	micromamba create --yes --quiet --prefix $(abspath $(KUBERNETES)) --channel conda-forge \
		kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 etcd

jobs: setup compile
	JOB_TASKS=20 $(BIN)/pytest -s --timeout 0 tests/host/frontends/test_cluster_jobs.py -k each_task_ends_once

bench-kubernetes: setup compile
	PYTHONPATH=tests $(BIN)/python benchmarks/pods.py
