PYTHON ?= python3
BIN := .venv/bin
# Most of an end-to-end test is waiting for its pods, so more run at once than there are cores.
E2E_JOBS ?= 4
# The same holds, less so, for the tests that wait for an API server or for SeaweedFS.
JOBS ?= 3
HARBOR_BASE_PYTHON ?= python3.12
MINUTES ?= 20
SEED ?= 0
SEEDS ?= 0
SECONDS ?= 60
SLOWDOWN ?= 4
MODEL ?= HuggingFaceTB/SmolLM2-1.7B-Instruct

SUPERVISOR := operator/aos_operator/supervisor
CUA := operator/aos_operator/cua
SCRIPTS := $(wildcard operator/aos_operator/*/page/*.js)
DENO := DENO_NO_UPDATE_CHECK=1 $(BIN)/deno
C_FLAGS := -std=c11 -D_GNU_SOURCE -O2 -Wall -Wextra -Wconversion -Wshadow -Werror
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo --preserve-env)
INSTALL_CHROMIUM := sh scripts/apt-install.sh "chromium chromium-browser google-chrome" chromium
LOCAL_TESTS := $(BIN)/pytest -q tests --ignore tests/e2e -n $(JOBS) --dist loadgroup --no-loadscope-reorder
# The end-to-end tests that a marker expression selects: first side by side, then those that must run alone.
pod_tests = $(BIN)/python -m tests.e2e.with_cluster \
	$(BIN)/pytest -q tests/e2e -n $(E2E_JOBS) --maxschedchunk 1 -m "$(1) not alone" \
	--then $(BIN)/pytest -q tests/e2e -m "$(1) alone"

# Without cached bytecode, each aosctl that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo demo-model test test-all test-v2 lint quick local smoke unit release browser store monitoring api e2e null harbor bench soak fuzz generate wheel lock clean
.NOTPARALLEL:

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 12

install: .venv/.installed ## Create .venv, with .venv/bin/aosctl, from the pinned versions

.venv/.installed: pyproject.toml requirements/dev.txt
	@PYTHON=$(PYTHON) sh scripts/create-venv.sh
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r requirements/dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation -e .
	@touch $@

demo: install ## Start the embedded cluster, run examples/run.yaml and show the results
	@$(BIN)/aosctl demo

demo-model: install ## Run mini-swe-agent on a small open model: MODEL is a Hugging Face name or a GGUF file
	@$(BIN)/aosctl demo --model "$(MODEL)"

test: lint quick smoke ## Run what CI runs: lint, quick and smoke

test-all: lint local e2e ## Run every check and test: lint, local and e2e

test-v2: install ## Run the smoke, memory, CPU and Pod tests in a guest with systemd and cgroup v2, or ONLY="EXPRESSION" (needs root or sudo)
	$(AS_ROOT) $(BIN)/python -B -m tests.guest --only "$(ONLY)" --slowdown $(SLOWDOWN)

lint: install ## Check style, types, imports, generated files, the pages' scripts and the C
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/generate.py --check
	$(DENO) fmt --quiet --check $(SCRIPTS)
	$(DENO) lint --quiet $(SCRIPTS)
	$(DENO) check --quiet $(SCRIPTS)
	@sh scripts/apt-install.sh clang-format clang-format
	@sh scripts/apt-install.sh gcc gcc libc6-dev
	clang-format --dry-run --Werror $(SUPERVISOR)/*.[ch] $(CUA)/*.[ch] tests/fuzz/*.c
	gcc $(C_FLAGS) -fanalyzer -o /dev/null $(SUPERVISOR)/*.c

quick: install ## Run the tests that need no pods, in parallel, except the browser's and the slow ones
	$(LOCAL_TESTS) --ignore tests/browser -m "not slow"

local: install ## Run all the tests that need no pods, in parallel
	@$(INSTALL_CHROMIUM)
	$(LOCAL_TESTS)

smoke: install ## Test each feature once on real pods (needs root or sudo)
	$(call pod_tests,smoke and)

unit: install ## Run the unit tests
	$(BIN)/pytest -q tests/unit

release: install ## Test the wheel, the manual, and what each release promised
	$(BIN)/pytest -q tests/release

browser: install ## Test the HTML pages and the viewer in headless Chromium, which it installs with apt if need be
	@$(INSTALL_CHROMIUM)
	$(BIN)/pytest -q tests/browser

store: install ## Test both stores, S3 on a real SeaweedFS, which it installs from conda-forge
	$(BIN)/pytest -q tests/store

monitoring: install ## Test the rules and dashboards with promtool, which it installs with apt if need be
	$(BIN)/pytest -q tests/monitoring

api: install ## Run the tests against a real etcd and kube-apiserver
	$(BIN)/pytest -q tests/api

e2e: install ## Run all the tests on real pods (needs root or sudo)
	@$(INSTALL_CHROMIUM)
	$(call pod_tests)

null: install ## Check that faults add nothing to the delta, for SEEDS="0" (needs root or sudo)
	$(BIN)/python -m tests.e2e.with_cluster $(BIN)/python -m tests.null $(SEEDS)

.harbor/bin/harbor:
	$(HARBOR_BASE_PYTHON) -m venv .harbor
	.harbor/bin/pip install --quiet --disable-pip-version-check harbor==0.26.0 kubernetes

harbor: install .harbor/bin/harbor ## Check exports with Harbor's own models (needs a python3.12, or HARBOR_BASE_PYTHON)
	HARBOR_PYTHON=$(CURDIR)/.harbor/bin/python $(BIN)/pytest -q tests/unit/report/test_export.py

.PHONY: conformance
conformance: install .harbor/bin/harbor ## Compare rewards with Harbor's, for all tasks or ONLY="GLOB..." (needs root or sudo, and a python3.12)
	set -f; $(BIN)/python -m tests.e2e.with_cluster $(BIN)/python -m tests.conformance $(ONLY)

bench: install .harbor/bin/harbor ## Run the benchmarks (needs root or sudo, and a python3.12 for Harbor)
	$(BIN)/aosctl cluster up
	HARBOR=$(CURDIR)/.harbor/bin/harbor $(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.sandbox
	$(BIN)/python -m benchmarks.pod_machine
	$(BIN)/python -m benchmarks.start_up
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.suites
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.screenshots
	$(BIN)/python -m benchmarks.viewer
	$(BIN)/python -m benchmarks.proctor
	$(BIN)/python -m benchmarks.replay
	$(BIN)/python -m benchmarks.simulator
	$(BIN)/python -m benchmarks.tuning
	$(BIN)/python -m benchmarks.power
	$(BIN)/python -m benchmarks.policies
	$(BIN)/python -m benchmarks.custom_policy
	$(BIN)/python -m benchmarks.custom_policy pods

soak: install ## Run trials on real pods under a mix of faults, for MINUTES=20 with SEED=0 (needs root or sudo)
	$(BIN)/python -m tests.e2e.with_cluster $(BIN)/python -m tests.soak $(MINUTES) $(SEED)

fuzz: install ## Fuzz each parser, the supervisor's too, for SECONDS=60
	$(BIN)/pip install --quiet --disable-pip-version-check atheris
	$(BIN)/python -m tests.fuzz $(SECONDS)
	@sh scripts/apt-install.sh clang clang libclang-rt-dev
	clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -I $(SUPERVISOR) \
		-o $(BIN)/fuzz-supervisor tests/fuzz/supervisor_requests.c $(SUPERVISOR)/wire.c
	$(BIN)/fuzz-supervisor -seed=1 -max_total_time=$(SECONDS) -artifact_prefix=.venv/

generate: install ## Rewrite crds/, grafana/dashboards/, the scripts' types and the generated reference pages from their sources
	$(BIN)/python scripts/generate.py

wheel: install ## Build the wheel into dist/
	$(BIN)/python -m hatchling build -t wheel

lock: install ## Pin requirements/ again after a change to pyproject.toml
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --group dev -o requirements/dev.txt
	@# Ubuntu 22.04's Python 3.11 is a release candidate, which its pip matches with no python_full_version.
	sed -i s/python_full_version/python_version/ requirements/dev.txt
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--group image -c requirements/dev.txt -o requirements/image.txt

clean: ## Remove .venv and the tools' caches
	rm -rf .venv .harbor .mypy_cache .ruff_cache .pytest_cache .hypothesis
