RUST_BUILD ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/stockade-conformance-rust
RUST_RUNNERS ?= bwrap landlock docker

.PHONY: conformance-rust

# A client with no SDK, on a fourth gRPC stack. It is not part of `make test`, as its build is slow.
conformance-rust: $(READY)
	rm -rf "$(RUST_BUILD)/proto"
	$(BIN)/stockade proto export "$(RUST_BUILD)/proto"
	PYTHON="$(abspath $(BIN))/python" STOCKADE_PROTO="$(RUST_BUILD)/proto" cargo build \
		--manifest-path tests/conformance/rust/Cargo.toml --target-dir "$(RUST_BUILD)/target"
	mkdir -p "$(RUST_BUILD)/extension"
	cp tests/conformance/rust/stockade.toml "$(RUST_BUILD)/target/debug/conformance" "$(RUST_BUILD)/extension"
	for runner in $(RUST_RUNNERS); do \
		$(BIN)/stockade conformance --core --runner $$runner "$(RUST_BUILD)/extension" || exit 1; \
	done
