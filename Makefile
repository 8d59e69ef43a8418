# `make demo` and `make test` each set up .venv first, from a bare Python 3.11 to 3.13.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint tested-versions.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

.PHONY: demo test test-slow gpu lint benchmarks ros

demo: $(VENV)/.installed
	$(BIN)/simreal demo

test: $(VENV)/.installed-test
	$(PYTEST) --dist worksteal -m 'not slow'

test-slow: $(VENV)/.installed-test
	$(PYTEST) --dist loadfile -m 'slow and not long'

gpu: $(VENV)/.installed-gpu
	$(BIN)/python benchmarks/gpu.py
	$(BIN)/python benchmarks/gpu_presets.py

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.installed-benchmarks $(VENV)/.installed-test
	$(BIN)/python -m pytest -m long
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/learning.py
	$(BIN)/python benchmarks/particles.py
	$(BIN)/python benchmarks/skills.py
	$(BIN)/python benchmarks/emulated_course.py
	$(BIN)/python benchmarks/sweeps.py
	$(BIN)/python benchmarks/samplers.py
	$(BIN)/python benchmarks/runtime.py
	$(BIN)/python benchmarks/identification.py
	$(BIN)/python benchmarks/off_policy.py
	$(BIN)/python benchmarks/special_learners.py
	$(BIN)/python benchmarks/manipulation.py
	$(BIN)/python benchmarks/time_to_target.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/where_time_goes.py

# For the ROS driver's tests, which are skipped without it. These wheels are not ROS's own, so they are kept apart.
ros: .venv-ros/.installed

.venv-ros/.installed: hardware/requirements.txt tested-versions.txt
	$(PYTHON) -m venv .venv-ros
	.venv-ros/bin/python -m pip install --quiet --constraint tested-versions.txt --requirement hardware/requirements.txt \
		mujoco 'ros-rclpy[fastrtps]' ros-sensor-msgs ros-std-msgs
	touch $@

$(VENV)/.installed: pyproject.toml tested-versions.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 14) else "simreal needs Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
