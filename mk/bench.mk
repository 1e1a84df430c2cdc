.PHONY: bench fuzz soak

bench: setup compile sdk/adapters/pi/node_modules/.package-lock.json
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(ARGS)

soak: setup compile
	SOAK_CALLS=100000 SOAK_KILLS=17 $(BIN)/pytest -s --timeout 0 \
		tests/load/test_soak.py tests/confinement/test_killed_host.py

FUZZ_ROUNDS ?= 10000
FUZZ_SEED ?= $(shell date +%s)

fuzz: $(READY)
	FUZZ_ROUNDS=$(FUZZ_ROUNDS) FUZZ_SEED=$(FUZZ_SEED) $(BIN)/pytest --timeout 0 \
		tests/load/test_fuzz.py tests/host/policy/test_shell_against_bash.py
