PAGE := host/stockade/frontends/web/page
PAGE_READY := $(PAGE)/node_modules/.package-lock.json
TYPESCRIPT_SOURCES += $(PAGE)

.PHONY: lint-web

lint: lint-web

lint-web: sdk/typescript/node_modules/.package-lock.json $(PAGE_READY)
	sdk/typescript/node_modules/.bin/tsc --project $(PAGE)

# For the libraries' types.
$(PAGE_READY): $(PAGE)/package-lock.json
	npm ci --prefix $(PAGE) --ignore-scripts --no-audit --no-fund
