AIDERDESK := sdk/adapters/aiderdesk
AIDERDESK_READY := $(AIDERDESK)/node_modules/.package-lock.json
TYPESCRIPT_SOURCES += $(AIDERDESK)

.PHONY: lint-aiderdesk

lint: lint-aiderdesk

lint-aiderdesk: sdk/typescript/node_modules/.package-lock.json $(AIDERDESK_READY)
	sdk/typescript/node_modules/.bin/tsc --project $(AIDERDESK)

# For the types of jiti and zod.
$(AIDERDESK_READY): $(AIDERDESK)/package-lock.json
	npm ci --prefix $(AIDERDESK) --ignore-scripts --no-audit --no-fund
