# Other makefiles add their modules to this.
GO_MODULES += sdk/go extensions/gocheck tests/conformance/go
# The flags that stockade builds extensions with, so that one build cache serves both.
GO := CGO_ENABLED=0 GOFLAGS="-trimpath -buildvcs=false" go

.PHONY: lint-go

lint: lint-go

lint-go:
	@unformatted=$$(gofmt -l $(GO_MODULES)); [ -z "$$unformatted" ] || { echo "Run gofmt on $$unformatted"; exit 1; }
	for module in $(GO_MODULES); do $(GO) -C $$module vet ./... || exit 1; done
