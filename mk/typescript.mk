TYPESCRIPT := sdk/typescript
NODE_BIN := $(TYPESCRIPT)/node_modules/.bin
NODE_READY := $(TYPESCRIPT)/node_modules/.package-lock.json
# Other makefiles add their folders to this.
TYPESCRIPT_SOURCES += $(TYPESCRIPT) extensions tests/sdk/typescript

.PHONY: lint-typescript

setup:: $(NODE_READY)

lint:: lint-typescript

lint-typescript: $(NODE_READY)
	$(NODE_BIN)/biome ci --error-on-warnings --config-path=$(TYPESCRIPT) $(TYPESCRIPT_SOURCES)
	$(NODE_BIN)/tsc --project $(TYPESCRIPT)

$(NODE_READY): $(TYPESCRIPT)/package-lock.json
	npm ci --prefix $(TYPESCRIPT) --ignore-scripts --no-audit --no-fund
