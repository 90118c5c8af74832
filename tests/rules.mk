# See tests/README.md. The public targets install what they need and then call make again, since the flags
# from pkg-config and the build folder are fixed when make starts.
.PHONY: lab test unit e2e lint format analyze fuzz bench soak
.PHONY: run-unit run-fuzz-seeded run-fuzz run-bench run-lint run-analyze

CORES := $(shell getconf _NPROCESSORS_ONLN)
PACKAGES := sh .ci/packages install build
VENV := tests/venv
AGAIN = $(MAKE) -s --no-print-directory -j$(CORES)
CHECKED := SANITIZE=address,undefined
# The end-to-end tests mostly wait, so more workers than cores pay off.
WORKERS ?= 4
FUZZ_SECONDS ?= 300
FUZZ_RUNS ?= 3000

# chosen(FOLDER, PREFIX, SUFFIX): the files that T names, or all of them.
chosen = $(if $(T),$(wildcard $(T:%=tests/$(1)/$(2)%$(3))),$(sort $(wildcard tests/$(1)/$(2)*$(3))))
none_named = $(if $(T),$(if $(1),,$(error nothing here is named '$(T)')))
PYTEST = $(VENV) pytest -c tests/pytest.ini
PYTEST_ALL = $(PYTEST) -n $(WORKERS) --dist loadgroup tests/e2e

test:
	@$(PACKAGES) test
	@$(AGAIN) all
	@$(AGAIN) $(CHECKED) run-unit run-fuzz-seeded
	$(PYTEST_ALL) --durations=10

lab:
	@$(PACKAGES) openssl ca-certificates python3-venv git
	@$(AGAIN) all
	@$(VENV) python tests/e2e/try_lab.py $(ARGS)

unit:
	@$(PACKAGES) test
	@$(AGAIN) $(CHECKED) run-unit

e2e:
	@$(PACKAGES) test
	@$(AGAIN) all
	GPUDECK_BINARY=$(or $(GPUDECK_BINARY),$(OUT)/gpudeck) $(if $(T),$(PYTEST) $(T:%=tests/e2e/test_%.py),$(PYTEST_ALL)) $(ARGS)

SOAK_PARTS := soak-thread soak-address soak-kubectl soak-sizes soak-marked
.PHONY: $(SOAK_PARTS)
soak:
	@set -e; for part in $(SOAK_PARTS); do $(MAKE) $$part; done
soak-thread:
	@$(MAKE) e2e SANITIZE=thread
soak-address:
	@$(MAKE) e2e $(CHECKED)
soak-kubectl:
	@GPUDECK_WAY_IN=kubectl $(MAKE) e2e T='shells on_nodes exec files files_model'
soak-sizes:
	@$(PACKAGES) test
	@$(AGAIN) run-unit T=views UNIT_ENV=GPUDECK_EVERY_SIZE=1
soak-marked:
	@$(MAKE) e2e ARGS='-m soak --timeout 0'

fuzz:
	@$(PACKAGES) fuzz
	@$(AGAIN) CC=clang SANITIZE=fuzzer-no-link,address,undefined run-fuzz

bench:
	@$(PACKAGES) test
	@$(AGAIN) all run-bench

lint:
	@$(PACKAGES) lint
	@$(AGAIN) -k run-lint

analyze:
	@$(PACKAGES) lint
	@$(AGAIN) -k run-analyze

# Unit tests. Any other C file in tests/unit is support code that they share.
CMOCKA_CFLAGS = $(shell $(PKG_CONFIG) --cflags cmocka | sed 's/-I/-isystem /g')
UNIT_TESTS := $(patsubst %.c,$(OUT)/%,$(call chosen,unit,test_,.c))
UNIT_SUPPORT := $(patsubst %.c,$(OUT)/objects/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
$(OUT)/objects/tests/unit/%.o: SOURCE_FLAGS += $(CMOCKA_CFLAGS)

$(UNIT_TESTS): $(OUT)/%: $(OUT)/objects/%.o $(UNIT_SUPPORT) $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBRARY_LIBS) $(shell $(PKG_CONFIG) --libs cmocka)

# Each gets a HOME of its own and no other environment; its output is shown only if it fails.
run_alone = home=$$(mktemp -d); env -i HOME=$$home TMPDIR=$$home PATH="$$PATH" LANG=C.UTF-8 USER=alice \
	UBSAN_OPTIONS=print_stacktrace=1 $(1) >$<.log 2>&1 </dev/null; status=$$?; rm -rf $$home; \
	if [ $$status = 0 ]; then echo "ok $(<F): $$(tail -n 1 $<.log)"; else cat $<.log; exit 1; fi

run-unit: $(UNIT_TESTS:%=%.run)
	@:$(call none_named,$^)
$(UNIT_TESTS:%=%.run): %.run: %
	@$(call run_alone,$(UNIT_ENV) $<)

# Fuzz targets, linked either with libFuzzer or with the seeded mutator.
FUZZERS := $(patsubst %.c,$(OUT)/%,$(call chosen,fuzz,fuzz_,.c))
seeds = $(wildcard tests/fuzz/seeds/$(patsubst fuzz_%,%,$(basename $(<F))))
$(OUT)/objects/tests/fuzz/%.o tests/fuzz/%.tidy: WARNINGS += -Wno-missing-prototypes

$(FUZZERS): $(OUT)/%: $(OUT)/objects/%.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBRARY_LIBS)
$(FUZZERS:%=%.seeded): $(OUT)/%.seeded: $(OUT)/objects/%.o $(OUT)/objects/tests/fuzz/mutator.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBRARY_LIBS)

run-fuzz: $(FUZZERS:%=%.run)
	@:$(call none_named,$^)
$(FUZZERS:%=%.run): %.run: %
	@mkdir -p $<.corpus
	@$(call run_alone,$< -max_total_time=$(FUZZ_SECONDS) -timeout=30 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=$<- $<.corpus $(seeds))

run-fuzz-seeded: $(FUZZERS:%=%.seeded.run)
$(FUZZERS:%=%.seeded.run): %.run: %
	@$(call run_alone,$< $(FUZZ_RUNS) $(wildcard $(seeds:%=%/*)))

# Benchmarks run one at a time, after everything is built. On Linux a full run, with no ARGS, goes into the manual.
RECORD = $(if $(ARGS)$(filter-out Linux,$(shell uname)),,$(VENV) python tests/bench/record.py "$$(basename $$bench .py)")
C_BENCHES := $(patsubst %.c,$(OUT)/%,$(call chosen,bench,bench_,.c))
PYTHON_BENCHES := $(call chosen,bench,bench_,.py)
$(C_BENCHES): $(OUT)/%: $(OUT)/objects/%.o $(ARCHIVE)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LIBRARY_LIBS)

run-bench: all $(C_BENCHES)
	@:$(call none_named,$(C_BENCHES)$(PYTHON_BENCHES))
	@set -e; for bench in $(C_BENCHES); do echo "== $$bench"; $(RECORD) $$bench $(ARGS); done
	@set -e; for bench in $(PYTHON_BENCHES); do echo "== $$bench"; $(RECORD) $(VENV) python $$bench $(ARGS); done

# Lint. F names files or folders. What a release wrote stays as it was.
LINTED = $(shell find $(or $(F),$(wildcard .ci backends docs tests themes tui widgets)) -type f ! -path '*/seeds/*' \
	! -path '*/__pycache__/*' ! -path '*/fixtures/format-*')
scripts = $(shell awk 'FNR == 1 && /^\#!.*[\/ ]($(1))$$/ { print FILENAME } { nextfile }' $(LINTED) </dev/null)
C_FILES = $(filter %.c %.h,$(LINTED))
PYTHON_FILES = $(sort $(filter %.py,$(LINTED)) $(call scripts,python3))
PYTHON_SOURCES = $(filter-out tests/%,$(PYTHON_FILES))
SHELL_FILES = $(call scripts,sh|bash)
# With the build's warnings, so that what only clang refuses is found without building with it.
TIDY = clang-tidy --quiet '--checks=$(1)' $< -- $(SOURCE_FLAGS) $(CMOCKA_CFLAGS) $(WARNINGS) 2>&1 | \
	{ ! grep -v 'warnings\{0,1\} generated'; }
ANALYZER := -*,clang-analyzer-*,-clang-analyzer-security.insecureAPI.Deprecated*,-clang-analyzer-optin.performance.*

ifneq ($(filter run-lint run-analyze,$(MAKECMDGOALS)),)
run-lint: lint-format lint-python lint-types lint-shell lint-layers lint-steps lint-macos $(patsubst %,%.tidy,$(filter %.c,$(LINTED)))
run-analyze: $(patsubst %,%.analyze,$(filter-out tests/%,$(filter %.c,$(LINTED))))
endif
%.c.tidy: %.c | $(GENERATED)
	@$(call TIDY,clang-diagnostic-*)
%.c.analyze: %.c | $(GENERATED)
	@$(call TIDY,$(ANALYZER))

.PHONY: lint-format lint-python lint-types lint-shell lint-layers lint-steps lint-macos
lint-format:
	@$(if $(C_FILES),clang-format --dry-run --Werror $(C_FILES))
lint-python:
	@$(if $(PYTHON_FILES),$(VENV) ruff check -q $(PYTHON_FILES) && $(VENV) ruff format -q --diff $(PYTHON_FILES))
lint-types:
	@$(if $(PYTHON_SOURCES),$(VENV) mypy --strict --no-error-summary --cache-dir build/mypy $(PYTHON_SOURCES))
lint-shell:
	@$(if $(SHELL_FILES),shellcheck -x $(SHELL_FILES))
lint-layers:
	@$(VENV) python tests/lint/layers.py
lint-steps:
	@$(VENV) python tests/lint/steps.py $(C_FILES)
lint-macos: | $(GENERATED)
	@$(VENV) python tests/lint/macos.py $(SOURCE_FLAGS) $(WARNINGS) -Werror -- $(filter $(SOURCES),$(C_FILES))

format:
	@$(if $(C_FILES),clang-format -i $(C_FILES))
	@$(if $(PYTHON_FILES),$(VENV) ruff check -q --fix-only $(PYTHON_FILES) && $(VENV) ruff format -q $(PYTHON_FILES))
