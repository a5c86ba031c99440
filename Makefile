PYTHON ?= python3
ifeq ($(filter run-dataflow,$(MAKECMDGOALS)),)
OUTPUT_DIR ?= out
endif
VENV := .venv
BIN := $(VENV)/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
LOCKED := $(PIP_INSTALL) --constraint constraints.txt
# torch is a download of several GB, so a run gets it only where there is a GPU to use it.
RUN_NEEDS := $(if $(shell nvidia-smi -L 2>/dev/null | grep GPU),torch,base)

# Paths reach the shell through the environment, unexpanded, so that no character in them is special.
override VIDEO_DIR := $(value VIDEO_DIR)
override OUTPUT_DIR := $(value OUTPUT_DIR)
override LABELS := $(value LABELS)
override DATA := $(value DATA)
override HELD_OUT := $(value HELD_OUT)
export VIDEO_DIR OUTPUT_DIR LABELS DATA HELD_OUT FLINK_MASTER PROJECT REGION BUCKET IMAGE DEVICE
require = $(if $($(1)),,$(error set $(1), as in: make $(2) $(1)=$(3)))
STORES := $(if $(findstring s3://,$(VIDEO_DIR) $(OUTPUT_DIR) $(LABELS)),$(VENV)/.has-s3) \
  $(if $(findstring gs://,$(VIDEO_DIR) $(OUTPUT_DIR) $(LABELS)),$(VENV)/.has-gcs)

.PHONY: help install run-local run-flink run-dataflow image test test-accuracy test-flink test-gcs test-dataflow test-wheel test-floors lint lock flink-lock bench bench-gpu bench-feeding bench-commands bench-count bench-archive bench-people bench-liu accuracy shards weights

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
# The submitter opens the model, and an hf: model needs torch for that. The workers need it for a GPU too.
SUBMITTER_EXTRA := dataflow$(if $(findstring hf:,$(ARGS)),-torch)
IMAGE_EXTRA := $(if $(filter cuda,$(DEVICE)),dataflow-torch,$(SUBMITTER_EXTRA))
run-dataflow: .venv-dataflow/.has-$(SUBMITTER_EXTRA)
	@bucket="gs://$${BUCKET#gs://}"; bucket="$${bucket%/}"; \
	.venv-dataflow/bin/$(RUN) --output "$${OUTPUT_DIR:-$$bucket/out}" --runner=DataflowRunner --project="$$PROJECT" \
	  --region="$$REGION" --temp_location="$$bucket/temp" --sdk_container_image="$$IMAGE" $(ARGS)

## make image IMAGE=name [DEVICE=cuda] [ARGS='--model hf:...']     the workers' image, with the submitter's versions
image: .venv-dataflow/.has-$(IMAGE_EXTRA)
	$(call require,IMAGE,image,registry/streetgrid:1)
	mkdir -p build
	.venv-dataflow/bin/python -m pip freeze --exclude-editable > build/constraints.txt
	docker build --platform linux/amd64 --file deploy/Dockerfile --tag "$$IMAGE" \
	  --build-arg PYTHON="$$(.venv-dataflow/bin/python -c 'import sys; print(*sys.version_info[:2], sep=".")')" \
	  --build-arg BEAM="$$(sed -n 's/^apache.beam==//p' build/constraints.txt)" \
	  --build-arg EXTRAS=$(IMAGE_EXTRA) .

## make test                    lints, types and tests
test: lint
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

## make test-accuracy           the shipped models' floors, on the real footage in ../shared/data
test-accuracy: install
	$(BIN)/pytest -m accuracy

## make test-flink              the job on a real local cluster, with faults; needs Java
test-flink: install
	$(BIN)/pytest -m flink

## make test-gcs                storage, the lease and a kill, on an emulator of Cloud Storage; needs Go
GCS_TEST_NEEDS := .venv-test-gcs/.has-test-gcs build/bin/fake-gcs-server
test-gcs: $(GCS_TEST_NEEDS)
	.venv-test-gcs/bin/pytest -m gcs tests/pipeline/test_object_store.py tests/pipeline/test_store_requests.py

## make test-dataflow           the create-job request, and its graph run as the image would; needs Go
test-dataflow: $(GCS_TEST_NEEDS) .venv-dataflow/.has-dataflow
	.venv-test-gcs/bin/pytest -m dataflow tests/pipeline/runners/test_dataflow.py

## make test-wheel [PYTHON=python3.14]    the video tests and the main job, from a wheel, with the newest dependencies
## make test-floors             the same, with the oldest dependencies that the package allows
WHEEL_TESTS := $(addprefix tests/transforms/test_,$(addsuffix .py,video faults)) \
  $(addprefix tests/pipeline/test_,$(addsuffix .py,run count survey render damage recorders streams))
test-floors: build/floors.txt
test-wheel test-floors:
	@$(CHECK_PYTHON)
	rm -rf build/$@ build/lib
	$(PYTHON) -m venv build/$@
	build/$@/bin/python -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir build/$@ .
	build/$@/bin/python $(PIP_INSTALL) $(addprefix --constraint ,$(filter %.txt,$^)) "$$(ls build/$@/*.whl)[test-wheel]"
	PYTHONWARNINGS=error:VideoStream:DeprecationWarning build/$@/bin/pytest $(WHEEL_TESTS)

COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --no-annotate
build/floors.txt: pyproject.toml Makefile | install
	$(COMPILE) --extra test-wheel --resolution lowest-direct --upgrade --output-file $@

## make lock [ARGS=--upgrade]   brings constraints.txt into line with pyproject.toml, for every platform and Python
lock:
	$(COMPILE) --all-extras --universal --python-version 3.11 --fork-strategy fewest \
	  --custom-compile-command 'make lock' --output-file constraints.txt $(ARGS)

build/bin/fake-gcs-server:
	GOBIN="$(CURDIR)/$(@D)" go install github.com/fsouza/fake-gcs-server@v1.56.1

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

## make bench-commands DATA=dir the time and memory of every command, on small and large inputs
bench-commands: $(VENV)/.has-torch
	$(call require,DATA,bench-commands,data/val)
	$(BIN)/python benchmarks/commands.py "$$DATA" $(ARGS)

## make bench-count DATA=dir    mAP, IDF1, count error and speed, on videos with labelled tracks and crossings
bench-count: install
	$(call require,DATA,bench-count,data/val)
	PYTHONPATH=tests $(BIN)/python benchmarks/counting.py "$$DATA" $(ARGS)

## make bench-gpu VIDEO=clip.mp4         parity, speed, whole runs and training, on a GPU machine
bench-gpu: $(VENV)/.has-torch
	$(call require,VIDEO,bench-gpu,1080p.mp4)
	$(BIN)/python benchmarks/gpu.py "$$VIDEO" $(ARGS)

## make bench-feeding           the frames a second that one process can feed to its GPUs
bench-feeding: $(VENV)/.has-base
	$(BIN)/python benchmarks/feeding.py $(ARGS)

## make bench-archive VIDEO=clip.mp4     count, one more file, a query and review, on a day and a month of one camera
bench-archive: install
	$(call require,VIDEO,bench-archive,clip.mp4)
	$(BIN)/python benchmarks/archive.py "$$VIDEO" $(ARGS)

## make bench-people DATA=dir   the time of acf, dpm and window-cnn, and the gain of dpm's parts
bench-people: $(VENV)/.has-base
	$(call require,DATA,bench-people,data/val/inria)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/people.py "$$DATA"

## make bench-liu DATA=dir      mAP50 after ten minutes of fine-tuning on labelled video, by Liu's protocol
bench-liu: $(VENV)/.has-torch
	$(call require,DATA,bench-liu,data/val/video)
	$(BIN)/python benchmarks/liu.py "$$DATA" $(ARGS)

## make weights DATA=dir HELD_OUT=dir     trains the shipped models on the sources of recipe/sources.toml; needs a GPU
SHIPPED := street grid acf dpm window-cnn
weights: $(SHIPPED:%=build/weights/%/model.json)
	rm -f build/weights/*/training.png
	cp -r build/weights/* models/weights/

## make shards DATA=dir HELD_OUT=dir      only packs those sources, in build/shards, to train on another machine
shards: build/shards/.whole
# An earlier street, which only finds the gaps in the sources' labels.
build/street-0.2.0/model.json:
	mkdir -p $(@D)
	git archive 11e67e2:models/weights/street | tar x -C $(@D)
build/shards/.whole: build/street-0.2.0/model.json | $(VENV)/.has-torch
	$(call require,DATA,shards,data/train)$(call require,HELD_OUT,shards,data/val/coco)
	$(BIN)/python recipe/gather.py "$$DATA" $(@D) --student $(<D) --held-out "$$HELD_OUT"
	touch $@

# About 18 minutes for both, on an H100 with 16 cores.
TRAIN = $(BIN)/python -m streetgrid.models.training build/shards --output $(@D) --holdout 0 --device cuda --batch-size 128
build/weights/street/model.json: build/shards/.whole
	$(TRAIN) --backbone timm/mobilenetv4_conv_small.e2400_r224_in1k --rate 0.003 --crowds 0.4 --echoes 1 --steps 23579
	$(BIN)/python recipe/quantise.py $(@D) $(patsubst %,"$$DATA/%",coco dhaka ferry inria toll-road)
build/weights/grid/model.json: build/weights/street/model.json
	$(TRAIN) --model grid-13 --backbone $(<D) --echoes 3 --steps 4440
build/weights/%/model.json: | $(VENV)/.has-torch
	$(call require,DATA,weights,data/train)
	$(BIN)/streetgrid train "$$DATA/inria" --negatives "$$DATA/background" "$$DATA/coco" --model $* --output $(@D) --holdout 0

# Needs Maven. Run it when the pin of Beam moves.
flink-lock:
	mvn -q -B -f deploy/flink/pom.xml dependency:copy-dependencies -Dmdep.useRepositoryLayout \
	  -DoutputDirectory=../../build/jars
	cd build/jars && find * -name '*.jar' | LC_ALL=C sort | xargs sha256sum | awk '{print $$2, $$1}' \
	  > ../../pipeline/runners/flink/jars.lock
	rm -rf build/jars deploy/flink/target

CHECK_PYTHON := $(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15) and \
  "streetgrid needs Python 3.11 to 3.14; name one, as in: make PYTHON=python3.13 ...")'
$(BIN)/pip:
	@$(CHECK_PYTHON)
	@$(PYTHON) -m venv $(VENV)

EXTRAS_torch := [torch]
EXTRAS_s3 := [s3]
EXTRAS_gcs := [gcs]
EXTRAS_dev := [torch,s3,dev]
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing streetgrid$(EXTRAS_$*) into $(VENV), which takes a while the first time" >&2
	@$(BIN)/python $(LOCKED) --editable '.$(EXTRAS_$*)'
	@touch $@

# Google's clients would slow every import of Beam, so they live apart.
.venv-dataflow/.has-dataflow .venv-dataflow/.has-dataflow-torch .venv-test-gcs/.has-test-gcs: pyproject.toml constraints.txt
	@$(CHECK_PYTHON)
	@echo "Installing streetgrid[$(@F:.has-%=%)] into $(@D), which takes a while the first time" >&2
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/python $(LOCKED) --editable '.[$(@F:.has-%=%)]'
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
