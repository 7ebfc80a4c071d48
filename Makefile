PYTHON ?= python3
RELEASES := 2.11 2.12 2.13 2.14 2.15
PYTHONS := 3.12 3.13
NEWEST := $(lastword $(RELEASES))
BIN := .venv/bin
PYTEST := -m pytest --numprocesses=2 --dist=loadfile
MODELOPT := $(CURDIR)/.venvs/modelopt/site-packages
PINS := pyproject.toml toolchains/dev.txt toolchains/make_env.py

.PHONY: demo test test-slow test-firefox lint lint-viewer docs smoke matrix bench bench-growth series upstream-suite upstream-examples audit
.SECONDARY:

# Release 2.14 has a CUDA build of torch, which the software GPU needs.
.venv/.ready: toolchains/2.14.txt toolchains/lint.txt toolchains/viewer.txt $(PINS)
	$(PYTHON) toolchains/make_env.py 2.14 .venv toolchains/lint.txt toolchains/viewer.txt
	touch $@

.venvs/%/.ready: toolchains/%.txt $(PINS)
	$(PYTHON) toolchains/make_env.py $* .venvs/$*
	touch $@

# Release 2.14 on another Python, which must be on PATH under a name such as python3.12.
.venvs/python%/.ready: toolchains/2.14.txt $(PINS)
	python$* toolchains/make_env.py 2.14 .venvs/python$*
	touch $@

.venvs/modelopt/.ready: toolchains/modelopt.txt .venv/.ready
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(MODELOPT) -r $<
	touch $@

demo: .venv/.ready
	rm -rf build/demo
	$(BIN)/debugtrt run -o build/demo examples/compile_resnet.py
	$(BIN)/debugtrt stages build/demo
	! $(BIN)/debugtrt run -o build/demo examples/failing_model.py 2>build/demo/failure.log
	$(BIN)/debugtrt why build/demo
	! $(BIN)/debugtrt run --verify -o build/demo/wrong examples/wrong_total.py 2>build/demo/wrong.log
	$(BIN)/debugtrt why build/demo/wrong
	$(BIN)/debugtrt fix examples/wrong_total.py 2>build/demo/fix.log

test: .venv/.ready .venvs/modelopt/.ready
	$(BIN)/python $(PYTEST) -m "not slow" $(ARGS)
	PYTHONPATH=$(MODELOPT) $(BIN)/python $(PYTEST) -m "not slow" tests/quantized

# The long checks, and those that download a pretrained model.
test-slow: .venv/.ready .venvs/modelopt/.ready
	$(BIN)/python $(PYTEST) -m slow $(ARGS)
	PYTHONPATH=$(MODELOPT) $(BIN)/python -m pytest -m slow tests/quantized

# The report's tests in the Firefox on PATH, which needs a Playwright of its own.
test-firefox: .venv/.ready
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target build/firefox -r toolchains/firefox.txt
	PYTHONPATH=build/firefox DEBUGTRT_TEST_BROWSER=firefox $(BIN)/python -m pytest -m browser tests/render $(ARGS)

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The report's scripts. Only this needs Node.js.
lint-viewer:
	npm ci --no-audit --no-fund
	npm run lint

docs: .venv/.ready
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docsrc build/html

# A short end-to-end run on the release before that of .venv, and on the newest.
smoke: .venvs/2.13/.ready .venvs/$(NEWEST)/.ready
	set -e; for env in $(^D); do $$env/bin/python $(PYTEST) -m smoke; done

matrix: $(RELEASES:%=test-%) $(PYTHONS:%=test-python%)

test-2.14: test

test-%: .venvs/%/.ready
	.venvs/$*/bin/python $(PYTEST) -m "not packaging and not browser and not slow" $(ARGS)

bench: .venv/.ready .venvs/modelopt/.ready
	$(BIN)/python benchmarks/overhead.py
	$(BIN)/python benchmarks/naming.py
	$(BIN)/python benchmarks/viewer.py
	$(BIN)/python benchmarks/compare.py
	$(BIN)/python benchmarks/reduce.py
	$(BIN)/python benchmarks/failures.py
	$(BIN)/python benchmarks/network.py
	$(BIN)/python benchmarks/software_gpu.py
	$(BIN)/python benchmarks/verify.py memory
	$(BIN)/python benchmarks/verdicts.py
	for part in tokens planted time memory; do $(BIN)/python benchmarks/calls.py $$part || exit; done
	$(BIN)/python benchmarks/verify.py time
	$(BIN)/python benchmarks/verify.py planted
	$(BIN)/python benchmarks/verify.py alarms
	PYTHONPATH=$(MODELOPT) $(BIN)/python benchmarks/quantizers.py

# The Recorder's cost at ten times the size. It takes about an hour and a half.
bench-growth: .venv/.ready
	$(BIN)/python benchmarks/growth.py

# The commit series against upstream: make series CHECKOUT=path/to/pytorch/TensorRT
# Upstream's tests import packages that would change how Torch-TensorRT starts in .venv, so
# those go into a folder of their own.
series: .venv/.ready
	$(PYTHON) -m venv .venvs/upstream-lint
	.venvs/upstream-lint/bin/pip install --quiet -r toolchains/upstream-lint.txt
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target build/series-packages \
		-r toolchains/upstream-tests.txt
	PYTHONPATH=$(CURDIR)/py:$(CURDIR)/build/series-packages $(BIN)/python benchmarks/series.py \
		$(CHECKOUT) --linters .venvs/upstream-lint/bin $(ARGS)

# Upstream's own tests, with no GPU: make upstream-suite CHECKOUT=path/to/TensorRT
# For a checkout of another release, add its environment, as in SUITE_ENV=.venvs/2.15.
SUITE_ENV ?= .venv
# Naming the installed torch keeps pip from replacing it.
INSTALL_BESIDE_TORCH = $(SUITE_ENV)/bin/python -m pip install --quiet \
	"$$($(SUITE_ENV)/bin/python -m pip freeze | grep '^torch==')"
upstream-suite: $(SUITE_ENV)/.ready
	$(INSTALL_BESIDE_TORCH) -r toolchains/audit.txt torchvision timm
	$(SUITE_ENV)/bin/python benchmarks/upstream_suite.py converters $(CHECKOUT) $(ARGS)
	$(SUITE_ENV)/bin/python benchmarks/upstream_suite.py pipeline $(CHECKOUT) $(ARGS)

# Upstream's examples under `debugtrt run`. What they import would change how
# Torch-TensorRT starts, so it goes into an environment of its own.
upstream-examples: SUITE_ENV = .venvs/2.14
upstream-examples: .venvs/2.14/.ready
	$(INSTALL_BESIDE_TORCH) torchvision nvidia-modelopt accelerate datasets pydot
	$(SUITE_ENV)/bin/python benchmarks/upstream_examples.py $(CHECKOUT) $(ARGS)

# The converters against torch's OpInfo samples, and the manual's examples of their faults.
audit: .venv/.ready .venvs/$(NEWEST)/.ready
	set -e; for env in $(^D); do \
		$$env/bin/python -m pip install --quiet -r toolchains/audit.txt; \
		$$env/bin/python benchmarks/converter_examples.py; \
		$$env/bin/python benchmarks/converter_audit.py $(ARGS); \
	done
