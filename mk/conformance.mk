PROTOCOL_BASE := HEAD
TYPESCRIPT_SOURCES += tests/conformance/typescript

.PHONY: lint-protocol

lint:: lint-protocol

# Every extension written against this commit's protocol must keep working.
lint-protocol: $(READY)
	$(BIN)/buf breaking proto --against '.git#ref=$(PROTOCOL_BASE),subdir=proto'
