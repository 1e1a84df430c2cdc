# A real agent, for the test that launches one. Its makers publish this build; no script of it runs.
CLAUDE := $(VENV)/agents/node_modules/@anthropic-ai/claude-code-linux-x64/claude

ifeq ($(shell uname -sm),Linux x86_64)
setup:: $(CLAUDE)
endif

$(CLAUDE): | $(READY)
	npm install --prefix $(VENV)/agents --no-save --ignore-scripts --no-audit --no-fund \
		@anthropic-ai/claude-code-linux-x64@2.1.358
