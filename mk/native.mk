# Real agents, for the tests that launch them. Their makers publish these packages; no install script runs.
AGENTS := $(VENV)/agents

ifeq ($(shell uname -sm),Linux x86_64)
setup:: $(AGENTS)/.ready
endif

$(AGENTS)/.ready: mk/native.mk | $(READY)
	npm install --prefix $(AGENTS) --no-save --ignore-scripts --no-audit --no-fund \
		@anthropic-ai/claude-code-linux-x64@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0
	touch $@
