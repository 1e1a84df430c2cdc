# A model server that we did not write, and a small real model, for tests/host/models/test_llama_server.py.
LLAMA := $(VENV)/llama

ifneq ($(shell command -v micromamba),)
setup:: $(LLAMA)/bin/llama-server $(LLAMA)/model.gguf
endif

$(LLAMA)/bin/llama-server: | $(READY)
	micromamba create --yes --quiet --prefix $(abspath $(LLAMA)) --channel conda-forge 'llama.cpp=9222=cpu*'

$(LLAMA)/model.gguf: scripts/small_model.py | $(LLAMA)/bin/llama-server
	$(BIN)/python scripts/small_model.py $@
