# Needs Python 3, make and a C++ compiler. Everything is installed inside this folder.
PYTHON ?= python3
BIN := .venv/bin
UV := .runtime/bootstrap/bin/uv
RUNNABLE := .venv/.runnable
READY := .venv/.ready

.PHONY: run test test-stores servers test-cluster lint setup notebook tfx-run bench schema reference lock wheel clean

run: $(RUNNABLE)
	$(BIN)/tabrail run $(if $(wildcard tabrail.yaml),,--example)

# Tests run each graph for a moment, so optimising it does not pay. CI leaves these settings out.
UNOPTIMISED ?= TF_ENABLE_ONEDNN_OPTS=0 XLA_FLAGS=--xla_backend_optimization_level=0
test: $(READY)
	$(UNOPTIMISED) $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

# Starts an S3 server, an emulator of Google Cloud Storage and the databases, which needs root.
test-stores: $(READY) servers
	tools/with_stores tools/with_databases $(BIN)/pytest tests/registry/test_object_stores.py $(ARGS)

servers: .runtime/servers/bin/weed

# Runs real pipelines on the cluster that CONFIG names. See docs/kubeflow.md.
CONFIG ?= tabrail.yaml
test-cluster: $(READY)
	$(BIN)/pytest tests/cluster --cluster-config="$(CONFIG)" -x --durations=0 $(ARGS)

# mypy and import-linter cannot follow setup.py's mapping, so they get links in the package's shape.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/tabrail
	ln -sf ../../../package/__init__.py build/typing/tabrail/
	for folder in pipeline components modules; do ln -sfn ../../../$$folder build/typing/tabrail/; done
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p tabrail
	cd build/typing && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

setup: $(READY)

notebook: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" JUPYTER_PREFER_ENV_PATH=1 $(BIN)/jupyter lab notebooks

# TFX has no `tfx pipeline run`: a pipeline is created or updated, and then a run is created.
PIPELINE ?= $(firstword $(wildcard tabrail_pipeline.py) build/tfx-example/tabrail_pipeline.py)
ENGINE ?= beam
TFX = PATH="$(CURDIR)/$(BIN):$$PATH" TF_CPP_MIN_LOG_LEVEL=3 tfx
tfx-run: $(READY) $(PIPELINE)
	$(TFX) pipeline update --engine=$(ENGINE) --pipeline_path="$(abspath $(PIPELINE))" >/dev/null 2>&1 || \
	$(TFX) pipeline create --engine=$(ENGINE) --pipeline_path="$(abspath $(PIPELINE))"
	$(TFX) run create --engine=$(ENGINE) --pipeline_name="$$(sed -n 's/^NAME = "\(.*\)"/\1/p' "$(PIPELINE)")"

build/tfx-example/tabrail_pipeline.py: | $(READY)
	mkdir -p $(@D)
	cd $(@D) && ../../$(BIN)/tabrail init ../../data/adult.csv.gz --label income

bench: $(READY)
	$(BIN)/python benchmarks/compare.py $(ARGS)

wheel: $(UV)
	$(UV) build --quiet --wheel --python .runtime/python/bin/python3

schema: $(READY)
	$(BIN)/python -c "from tabrail.pipeline.cli.scaffold import render_config_schema as s; print(s(), end='')" \
		> schemas/config.schema.json

reference: $(READY)
	$(BIN)/python tools/make_reference.py > docs/reference.md

lock: .runtime/python/.ready
	$(UV) pip compile --quiet --python .runtime/python/bin/python3 --all-extras \
		--upgrade --no-header --no-annotate pyproject.toml -o requirements.lock

clean:
	rm -rf .venv .runtime build dist *.egg-info

$(UV):
	$(PYTHON) -m venv .runtime/bootstrap
	.runtime/bootstrap/bin/pip install --quiet py-rattler uv

.runtime/python/.ready: tools/make_runtime.py .python-version | $(UV)
	rm -rf .runtime/python .venv
	.runtime/bootstrap/bin/python tools/make_runtime.py .runtime/python
	touch $@

.runtime/servers/bin/weed: | $(UV)
	PYTHONPATH=tools .runtime/bootstrap/bin/python -c "import asyncio, make_runtime as m; \
		asyncio.run(m.create('$(CURDIR)/.runtime/servers', ['seaweedfs=4.18', 'mysql-server=8.4']))"

# A run needs only this. The other targets add JupyterLab, JAX and the test tools.
$(RUNNABLE): requirements.lock pyproject.toml setup.py .runtime/python/.ready
	$(UV) venv --quiet --allow-existing --python .runtime/python/bin/python3 .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode -c requirements.lock -e .
	touch $@

$(READY): $(RUNNABLE)
	$(UV) pip install --quiet --python .venv --compile-bytecode -r requirements.lock
	touch $@
