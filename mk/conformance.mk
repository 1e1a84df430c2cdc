RELEASED_PROTOCOL := tests/conformance/released.binpb
TYPESCRIPT_SOURCES += tests/conformance/typescript

.PHONY: lint-protocol release-protocol

lint: lint-protocol

# Every extension written against the released protocol must keep working.
lint-protocol: $(READY)
	$(BIN)/buf breaking proto --against $(RELEASED_PROTOCOL)

release-protocol: lint-protocol
	$(BIN)/buf build proto --exclude-source-info -o $(RELEASED_PROTOCOL)
