PYTHON ?= python3
OUTPUT_DIR ?= out
VENV := .venv
BIN := $(VENV)/bin
# torch is a download of several GB, so a run gets it only where there is a GPU to use it.
RUN_NEEDS := $(if $(shell nvidia-smi -L 2>/dev/null | grep GPU),torch,base)

# Paths reach the shell through the environment, unexpanded, so that no character in them is special.
override VIDEO_DIR := $(value VIDEO_DIR)
override OUTPUT_DIR := $(value OUTPUT_DIR)
override LABELS := $(value LABELS)
override DATA := $(value DATA)
export VIDEO_DIR OUTPUT_DIR LABELS DATA
require = $(if $($(1)),,$(error set $(1), as in: make $(2) $(1)=$(3)))

.PHONY: help install run-local test lint bench accuracy weights

help:
	@sed -n 's/^## //p' Makefile

## make run-local VIDEO_DIR=dir [OUTPUT_DIR=out] [LABELS=path] [ARGS='...']
ifneq ($(filter run-local,$(MAKECMDGOALS)),)
$(call require,VIDEO_DIR,run-local,~/videos)
endif
run-local: $(VENV)/.has-$(RUN_NEEDS)
	@$(BIN)/streetgrid run "$$VIDEO_DIR" --output "$$OUTPUT_DIR" $(if $(LABELS),--labels "$$LABELS") $(ARGS)

## make test                    lints, types and tests
test: lint
	$(BIN)/pytest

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

## make weights DATA=dir        trains the shipped models anew, on the label sets in dir; resumes
weights: build/weights/street/model.json build/weights/grid/model.json
	for name in street grid; do \
	  cp $(addprefix build/weights/$$name/,model.json model.onnx weights.safetensors) models/weights/$$name/; \
	done
	rm -r build/weights

TRAIN = $(call require,DATA,weights,data/train)$(BIN)/streetgrid train "$$DATA" --output $(@D) --holdout 0
build/weights/street/model.json: | $(VENV)/.has-torch
	$(TRAIN) --backbone timm/mobilenetv4_conv_small.e2400_r224_in1k --steps 6500 $(ARGS)
build/weights/grid/model.json: build/weights/street/model.json
	$(TRAIN) --model grid-13 --backbone $(<D) --steps 1495 $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "streetgrid needs Python 3.11 or later; set PYTHON=")'
	@$(PYTHON) -m venv $(VENV)

EXTRAS_torch := [torch]
EXTRAS_dev := [torch,s3,dev]
$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing streetgrid$(EXTRAS_$*) into $(VENV), which takes a while the first time" >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS_$*)'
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
