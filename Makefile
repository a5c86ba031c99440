PYTHON ?= python3
ifeq ($(filter run-dataflow,$(MAKECMDGOALS)),)
OUTPUT_DIR ?= out
endif
VENV := .venv
BIN := $(VENV)/bin
# torch is a download of several GB, so a run gets it only where there is a GPU to use it.
RUN_NEEDS := $(if $(shell nvidia-smi -L 2>/dev/null | grep GPU),torch,base)

# Paths reach the shell through the environment, unexpanded, so that no character in them is special.
override VIDEO_DIR := $(value VIDEO_DIR)
override OUTPUT_DIR := $(value OUTPUT_DIR)
override LABELS := $(value LABELS)
override DATA := $(value DATA)
export VIDEO_DIR OUTPUT_DIR LABELS DATA FLINK_MASTER PROJECT REGION BUCKET IMAGE DEVICE
require = $(if $($(1)),,$(error set $(1), as in: make $(2) $(1)=$(3)))
COMMA := ,
STORES := $(if $(findstring s3://,$(VIDEO_DIR) $(OUTPUT_DIR) $(LABELS)),$(VENV)/.has-s3) \
  $(if $(findstring gs://,$(VIDEO_DIR) $(OUTPUT_DIR) $(LABELS)),$(VENV)/.has-gcs)

.PHONY: help install run-local run-flink run-dataflow image test test-accuracy test-flink test-dataflow lint flink-lock bench bench-count bench-people accuracy weights

help:
	@sed -n 's/^## //p' Makefile

## make run-local VIDEO_DIR=dir [OUTPUT_DIR=out] [LABELS=path] [ARGS='...']
$(foreach goal,$(filter run-%,$(MAKECMDGOALS)),$(call require,VIDEO_DIR,$(goal),~/videos))
RUN = streetgrid run "$$VIDEO_DIR" $(if $(LABELS),--labels "$$LABELS") $(if $(DEVICE),--device "$$DEVICE")
run-local: $(VENV)/.has-$(RUN_NEEDS) $(STORES)
	@$(BIN)/$(RUN) --output "$$OUTPUT_DIR" $(ARGS)

## make run-flink VIDEO_DIR=dir [FLINK_MASTER=host:8081]     else on a cluster that it starts here; needs Java
run-flink: $(VENV)/.has-$(RUN_NEEDS) $(STORES)
	@$(BIN)/$(RUN) --output "$$OUTPUT_DIR" --runner=FlinkRunner \
	  $(if $(FLINK_MASTER),--flink_master="$$FLINK_MASTER") $(ARGS)

## make run-dataflow VIDEO_DIR=gs://... PROJECT=id REGION=name BUCKET=name IMAGE=name [DEVICE=cuda]
ifneq ($(filter run-dataflow,$(MAKECMDGOALS)),)
$(call require,PROJECT,run-dataflow,my-project)$(call require,REGION,run-dataflow,europe-west2)
$(call require,BUCKET,run-dataflow,my-bucket)$(call require,IMAGE,run-dataflow,what-make-image-built)
endif
run-dataflow: .venv-dataflow/.has-dataflow
	@bucket="gs://$${BUCKET#gs://}"; bucket="$${bucket%/}"; \
	.venv-dataflow/bin/$(RUN) --output "$${OUTPUT_DIR:-$$bucket/out}" --runner=DataflowRunner --project="$$PROJECT" \
	  --region="$$REGION" --temp_location="$$bucket/temp" --sdk_container_image="$$IMAGE" $(ARGS)

## make image IMAGE=name [DEVICE=cuda]     the workers' image, with this machine's Python, Beam and libraries
image: .venv-dataflow/.has-dataflow
	$(call require,IMAGE,image,registry/streetgrid:1)
	mkdir -p build
	.venv-dataflow/bin/python -m pip freeze --exclude-editable > build/constraints.txt
	docker build --platform linux/amd64 --file deploy/Dockerfile --tag "$$IMAGE" \
	  --build-arg PYTHON="$$(.venv-dataflow/bin/python -c 'import sys; print(*sys.version_info[:2], sep=".")')" \
	  --build-arg BEAM="$$(sed -n 's/^apache.beam==//p' build/constraints.txt)" \
	  --build-arg EXTRAS=dataflow$(if $(filter cuda,$(DEVICE)),$(COMMA)torch) .

## make test                    lints, types and tests
test: lint
	$(BIN)/pytest

## make test-accuracy           the shipped models' floors, on the real footage in ../shared/data
test-accuracy: install
	$(BIN)/pytest -m accuracy

## make test-flink              the job on a real local cluster, with faults; needs Java
test-flink: install
	$(BIN)/pytest -m flink

## make test-dataflow           the create-job request, against a server on loopback
test-dataflow: install .venv-dataflow/.has-dataflow
	$(BIN)/pytest -m dataflow

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

## make install                 sets up .venv with all that tests need
install: $(VENV)/.has-dev build/typing/streetgrid

## make bench VIDEO=clip.mp4    speed, against YOLO26n
bench: $(VENV)/.has-base .venv-peer/.has-peer
	$(call require,VIDEO,bench,1080p.mp4)
	$(BIN)/python benchmarks/speed.py "$$VIDEO" --peer .venv-peer/bin/python $(ARGS)

## make accuracy DATA=dir       AP and FPS of every model, on the label sets in dir
accuracy: $(VENV)/.has-torch
	$(call require,DATA,accuracy,data/val)
	$(BIN)/python benchmarks/accuracy.py "$$DATA" $(ARGS)

## make bench-count DATA=dir    IDF1, count error and speed, on videos with labelled tracks
bench-count: .venv-bench/.has-bench
	$(call require,DATA,bench-count,data/val/video)
	PYTHONPATH=tests .venv-bench/bin/python benchmarks/counting.py "$$DATA" $(ARGS)

## make bench-people DATA=dir   the time of acf, dpm and window-cnn, and the gain of dpm's parts
bench-people: $(VENV)/.has-base
	$(call require,DATA,bench-people,data/val/inria)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/people.py "$$DATA"

## make weights DATA=dir        trains the shipped models anew, on the label sets in dir; resumes
SHIPPED := street grid acf dpm window-cnn
weights: $(SHIPPED:%=build/weights/%/model.json)
	rm -f build/weights/*/training.png
	cp -r build/weights/* models/weights/
	rm -r build/weights build/whole-street

TRAIN = $(call require,DATA,weights,data/train)$(BIN)/streetgrid train --output $(@D) --holdout 0
build/whole-street/model.json: | $(VENV)/.has-torch
	$(TRAIN) "$$DATA" --backbone timm/mobilenetv4_conv_small.e2400_r224_in1k --steps 12000 $(ARGS)
build/weights/street/model.json: build/whole-street/model.json
	$(TRAIN) "$$DATA" --model $(<D) --prune 0.35 --batch-size 8 --rate 0.0003 --steps 4000 $(ARGS)
build/weights/grid/model.json: build/whole-street/model.json
	$(TRAIN) "$$DATA" --model grid-13 --backbone $(<D) --steps 1900 $(ARGS)
build/weights/%/model.json: | $(VENV)/.has-torch
	$(TRAIN) "$$DATA/inria" --negatives "$$DATA/background" "$$DATA/coco" --model $* $(ARGS)

# Needs Maven. Run it when the pin of Beam moves.
flink-lock:
	mvn -q -B -f deploy/flink/pom.xml dependency:copy-dependencies -Dmdep.useRepositoryLayout \
	  -DoutputDirectory=../../build/jars
	cd build/jars && find * -name '*.jar' | LC_ALL=C sort | xargs sha256sum | awk '{print $$2, $$1}' \
	  > ../../pipeline/runners/flink/jars.lock
	rm -rf build/jars deploy/flink/target

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "streetgrid needs Python 3.11 or later; set PYTHON=")'
	@$(PYTHON) -m venv $(VENV)

EXTRAS_torch := [torch]
EXTRAS_s3 := [s3]
EXTRAS_gcs := [gcs]
EXTRAS_dev := [torch,s3,dev]
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing streetgrid$(EXTRAS_$*) into $(VENV), which takes a while the first time" >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS_$*)'
	@touch $@

# Google's clients, and pandas, would slow every import of Beam, so they live apart.
.venv-dataflow/.has-dataflow .venv-bench/.has-bench: pyproject.toml
	@echo "Installing streetgrid[$(@D:.venv-%=%)] into $(@D), which takes a while the first time" >&2
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[$(@D:.venv-%=%)]'
	@touch $@

# The peer is AGPL and no dependency of ours, so it lives apart.
.venv-peer/.has-peer:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/python -m pip install --quiet ultralytics onnx onnxslim onnxruntime openvino
	touch $@

# mypy and editors need to see the four folders under the name that they install as.
build/typing/streetgrid:
	mkdir -p $@
	for folder in pipeline transforms models schemas; do ln -s ../../../$$folder $@/$$folder; done
