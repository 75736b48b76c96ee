SHELL := bash
.PHONY: setup test test-gpu demo lint lock clean

# With a sourced ROS its own colcon and Python build the messages; otherwise those in .venv/ do.
BUILD_ENV := $(if $(ROS_DISTRO),,source .venv/local_setup.sh &&)
RUN_ENV := source install/setup.bash &&
PYTEST := PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest
REQUIREMENTS := requirements.txt requirements-dev.txt scripts/requirements-ros.txt

setup: .venv/.installed
	$(BUILD_ENV) COLCON_PREFIX_PATH="$(CURDIR)/.venv:$$COLCON_PREFIX_PATH" \
	  colcon build --symlink-install --cmake-args -DCMAKE_BUILD_TYPE=Release -Wno-dev \
	  -D{Python3,PYTHON}_EXECUTABLE="$$(cat .venv/build_python)" --no-warn-unused-cli

.venv/.installed: setup.py $(REQUIREMENTS) constraints.txt .python-version scripts/setup.sh
	scripts/setup.sh
	touch $@

# The import fails a broken build, whose node tests would only skip. ROS's own pytest plug-ins do
# not load in a current pytest.
test: setup
	$(RUN_ENV) python -c "import rclpy, spice_ros.msg" && \
	  $(PYTEST) -p xdist -n 2 --dist loadgroup $(ARGS)

test-gpu: setup
	$(RUN_ENV) SPICE_REQUIRE_GPU=1 $(PYTEST) test/parser/test_gpu.py $(ARGS)

demo: setup
	$(RUN_ENV) python scripts/demo.py

lint: .venv/.installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# Locks the latest releases, for each Python from 3.10 on.
lock:
	source scripts/setup.sh && install_uv
	.uv/bin/uv pip compile --quiet --upgrade --universal --python-version 3.10 --no-annotate \
	  --custom-compile-command "make lock" --output-file constraints.txt $(REQUIREMENTS)

clean:
	rm -rf build install log
