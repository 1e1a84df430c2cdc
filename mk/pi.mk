PI := sdk/adapters/pi
PI_READY := $(PI)/node_modules/.package-lock.json
# Pi needs a newer Node than stockade does. The tests use this one unless PATH has one that will do.
PI_NODE := $(VENV)/node22
TYPESCRIPT_SOURCES += $(PI)

.PHONY: lint-pi pi-node

setup:: pi-node

lint: lint-pi

lint-pi: sdk/typescript/node_modules/.package-lock.json $(PI_READY)
	sdk/typescript/node_modules/.bin/tsc --project $(PI)

pi-node: $(READY)
	@node -e 'const [a, b] = process.versions.node.split("."); process.exit(a * 100 + +b < 2219 ? 1 : 0)' \
		|| test -x $(PI_NODE)/bin/node || ! command -v micromamba \
		|| micromamba create --yes --quiet --prefix $(abspath $(PI_NODE)) --channel conda-forge 'nodejs>=22.19,<23'

# For Pi's types.
$(PI_READY): $(PI)/package-lock.json
	npm ci --prefix $(PI) --ignore-scripts --no-audit --no-fund
