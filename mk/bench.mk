PEERS := $(VENV)/peers

.PHONY: bench fuzz soak

bench: setup compile $(PEERS)/.ready
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(ARGS)

$(PEERS)/.ready: mk/bench.mk | $(READY)
	npm install --prefix $(PEERS) --no-save --ignore-scripts --no-audit --no-fund \
		@earendil-works/pi-coding-agent@1.10.0
	touch $@

soak: setup compile
	SOAK_CALLS=100000 $(BIN)/pytest -s --timeout 0 tests/load/test_soak.py

FUZZ_ROUNDS ?= 10000
FUZZ_SEED ?= $(shell date +%s)

fuzz: $(READY)
	FUZZ_ROUNDS=$(FUZZ_ROUNDS) FUZZ_SEED=$(FUZZ_SEED) $(BIN)/pytest --timeout 0 \
		tests/load/test_fuzz.py tests/host/policy/test_shell_against_bash.py
