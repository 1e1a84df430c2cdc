# The tests also install stockade on the newest Python. conda-forge's build of it lacks some Linux calls,
# so one installation covers both differences.
NEWEST_PYTHON := $(VENV)/newest-python

.PHONY: newest-python

setup:: newest-python

newest-python: $(READY)
	@test -x $(NEWEST_PYTHON)/bin/python || ! command -v micromamba \
		|| micromamba create --yes --quiet --prefix $(abspath $(NEWEST_PYTHON)) --channel conda-forge python=3.15
