.PHONY: census

# It installs other people's packages, and runs them only in the sandbox. docs/compatibility.md has the results.
census: pi-node compile
	PYTHONPATH=tests $(BIN)/python -m census $(ARGS)
