PYTHON ?= python3
TEMPLATE := {{cookiecutter.project_slug}}
DEMO := build/demo/mnist-debug
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/conda/bin:$(PATH)
RUN := .venv/bin/python
WITH_STAND_INS := PYTHONPATH=tests:src $(RUN)

.PHONY: images demo test test-all test-fast test-vscode test-aws lint locks settings bench soak

demo: .venv/ready
	rm -rf $(DEMO)
	$(RUN) -m cookiecutter . --no-input --output-dir $(dir $(DEMO))
	$(RUN) $(DEMO)/tfsm train --target process
	cp docs/examples/nan_hunt.py $(DEMO)/training
	@echo "The NaN hunt. This run is meant to fail, with a report:"
	! $(RUN) $(DEMO)/tfsm train --target process --stop-on-nan --script training/nan_hunt.py
	@test -s $(DEMO)/output/*/nan-report.txt
	cp docs/examples/no_learning.py $(DEMO)/training
	@echo "A model that does not learn. This check is meant to fail too. Open its report in a browser:"
	! $(RUN) $(DEMO)/tfsm train --target process --check --script training/no_learning.py
	@grep -l unscaled-inputs $(DEMO)/output/*/report.html
	cp docs/examples/late_nan.py $(DEMO)/training
	@echo "A late NaN is recorded. Its replay is meant to fail, and to pass once the layer is mended:"
	$(RUN) $(DEMO)/tfsm train --target process --script training/late_nan.py
	! $(RUN) $(DEMO)/tfsm train --target process --replay last
	sed 's|/ deviation|/ (deviation + 1e-6)|' docs/examples/late_nan.py >$(DEMO)/training/late_nan.py
	$(RUN) $(DEMO)/tfsm train --target process --replay last

# The tests would build these themselves. CI has them built while it does something else.
images: .venv/ready
	$(WITH_STAND_INS) -m stand_ins.images

# On two cores too: a container's test spends much of its time waiting.
test: .venv/ready
	$(RUN) -m pytest -n 3 -m "not extended" $(OPTIONS)

test-all: .venv/ready
	$(RUN) -m pytest -n 3 $(OPTIONS)

test-fast: .venv/ready
	$(RUN) -m pytest -n 2 -m "not slow" $(OPTIONS)

# `make test` has the same walk, on conda-forge's older extension.
EXTENSIONS ?= $(HOME)/.vscode/extensions
test-vscode: .venv/ready
	@ls -d "$(EXTENSIONS)"/ms-python.python-* "$(EXTENSIONS)"/ms-python.debugpy-*
	TFSM_TEST_EXTENSIONS="$(EXTENSIONS)" $(RUN) -m pytest tests/vscode $(OPTIONS)

# On your own AWS account, at your cost.
test-aws: .venv/ready
	$(WITH_STAND_INS) -m cloud.on_aws

# Without --config, ruff would follow the generated project's settings, which skip tfsm/.
lint: .venv/ready
	$(RUN) -m ruff check --no-cache --config pyproject.toml .
	$(RUN) -m ruff format --no-cache --config pyproject.toml --check .
	$(RUN) -m mypy src/tfsm "$(TEMPLATE)/training" "$(TEMPLATE)/fetch_mnist.py" hooks tfsm_jinja.py
	$(RUN) -m mypy "$(TEMPLATE)/tfsm/__init__.py"
	PYTHONPATH=src .venv/bin/lint-imports --no-cache

settings: .venv/ready
	$(WITH_STAND_INS) -m template.settings_file

bench: .venv/ready
	$(WITH_STAND_INS) -m benchmarks $(OPTIONS)

soak: .venv/ready
	$(WITH_STAND_INS) -m benchmarks.soak

locks: .venv/ready
	$(WITH_STAND_INS) -m locks.renew

.venv/ready: tests/locks/development.txt
	$(PYTHON) -m venv --clear .venv
	$(RUN) -m pip install --quiet --disable-pip-version-check --constraint $< uv
	$(RUN) -m uv pip install --quiet --compile-bytecode --no-deps --requirements $<
	touch $@
