TYPESCRIPT := sdk/typescript
NODE_READY := $(TYPESCRIPT)/node_modules/.package-lock.json
# Other makefiles add their folders to this.
TYPESCRIPT_SOURCES += $(TYPESCRIPT) extensions tests/sdk/typescript

.PHONY: lint-typescript

setup:: $(NODE_READY)

lint: lint-typescript

lint-typescript: $(NODE_READY)
	cd $(TYPESCRIPT) && node_modules/.bin/biome ci --error-on-warnings $(addprefix ../../,$(TYPESCRIPT_SOURCES))
	$(TYPESCRIPT)/node_modules/.bin/tsc --project $(TYPESCRIPT)

$(NODE_READY): $(TYPESCRIPT)/package-lock.json
	npm ci --prefix $(TYPESCRIPT) --ignore-scripts --no-audit --no-fund
