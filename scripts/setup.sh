#!/usr/bin/env bash
# Creates .venv/ with the versions in constraints.txt, and with the ROS wheels unless a ROS is
# sourced. PYTHON, a version or a path, overrides the choice of interpreter.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=$PWD/.venv
uv_environment=$PWD/.uv
uv=$uv_environment/bin/uv

fail() {
  echo "setup: $*" >&2
  exit 1
}

# Runs outside the checkout, where pyenv does not apply .python-version to `python3`.
run_outside_checkout() { (cd / && "$@"); }

require_package() {
  "${@:2}" >/dev/null 2>&1 || fail "a system package is missing: sudo apt-get install $1"
}

get_locked_requirement() { grep "^$1==" constraints.txt; }

get_python_version() { "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])'; }

# Prints nothing if the interpreter has no torch.
get_torch_version() {
  "$1" -I -c 'from importlib.metadata import version; print(version("torch"))' 2>/dev/null || true
}

# Prints the path of the first of the given interpreters that can import the module $1.
find_python_with_module() {
  local candidate
  for candidate in "${@:2}"; do
    run_outside_checkout "$candidate" -c "import sys, $1; print(sys.executable)" 2>/dev/null &&
      return
  done
  return 1
}

install_uv() {
  if [[ ! -x $uv_environment/bin/pip ]]; then
    require_package python3-venv run_outside_checkout python3 -c 'import ensurepip'
    run_outside_checkout python3 -m venv "$uv_environment"
  fi
  "$uv_environment/bin/pip" install --quiet "$(get_locked_requirement uv)"
}

# Prints the path of an installed interpreter, and downloads one only if there is none.
provide_python() {
  local find=("$uv" python find --no-project --system "$1")
  "${find[@]}" 2>/dev/null && return
  "$uv" python install --no-bin "$1" >&2 && "${find[@]}" && return
  fail "Python $1 is not installed and could not be downloaded. Install it, or set PYTHON."
}

select_python() {
  if [[ -n ${PYTHON:-} ]]; then
    provide_python "$PYTHON"
  elif [[ -n ${ROS_DISTRO:-} ]]; then
    # rclpy's extension module loads only in the Python version that ROS was built for.
    local candidates
    mapfile -t candidates < <(type -ap python3; grep -oE 'python3\.[0-9]+' <<<"${PYTHONPATH:-}")
    find_python_with_module rclpy.node "${candidates[@]}" ||
      fail "ROS_DISTRO is $ROS_DISTRO, but no python3 on PATH can import rclpy."
  elif [[ -f /etc/nv_tegra_release ]] && find_python_with_module torch /usr/bin/python3; then
    : # A Jetson's CUDA build of torch exists only for the system's Python.
  else
    provide_python "$(cat .python-version)"
  fi
}

# Succeeds if .venv/ has a torch that this script did not install, such as a vendor's build.
has_external_torch() {
  local version
  version=$(get_torch_version "$venv/bin/python")
  [[ -n $version && $version != "$(cat "$venv/managed_torch_version" 2>/dev/null)" ]]
}

# An existing .venv/ is replaced only if its Python version is wrong and it has no external torch.
create_venv() {
  local python=$1 options=()
  if [[ -x $venv/bin/python ]]; then
    local actual expected
    actual=$(get_python_version "$venv/bin/python")
    expected=$(get_python_version "$python")
    [[ $actual == "$expected" ]] && return
    if has_external_torch; then
      [[ -z ${ROS_DISTRO:-}${PYTHON:-} ]] && return
      fail ".venv/ has its own torch on Python $actual, expected $expected. Delete .venv/."
    fi
  fi
  if [[ -n ${ROS_DISTRO:-} || -n $(get_torch_version "$python") ]]; then
    options+=(--system-site-packages)
  fi
  rm -rf build install # The message libraries are specific to the interpreter.
  "$uv" venv --quiet --clear --no-project --python "$python" "${options[@]}" "$venv"
}

install_packages() {
  local install=("$uv" pip install --python "$venv/bin/python" --constraints constraints.txt)
  install+=(--compile-bytecode) # Without it, a start can take twice as long.
  local requirements=(--editable . --build-constraints constraints.txt -r requirements-dev.txt)
  [[ -n ${ROS_DISTRO:-} ]] || requirements+=(-r scripts/requirements-ros.txt)

  if has_external_torch; then
    local version
    version=$(get_torch_version "$venv/bin/python")
    printf '%s\n' 2.6 "$version" | sort --version-sort --check=quiet ||
      fail "the installed torch is $version, expected 2.6 or later."
    echo "setup: keeping the installed torch $version"
    "${install[@]}" "${requirements[@]}" --excludes <(echo torch)
    return
  fi
  if [[ ! -e /dev/nvidiactl && ! -e /dev/dxg ]]; then # No GPU driver, on Linux or under WSL.
    "${install[@]}" --quiet --torch-backend cpu torch 2>/dev/null ||
      echo "setup: PyTorch's CPU index is unreachable; installing the larger CUDA build."
  fi
  "${install[@]}" --quiet torch
  get_torch_version "$venv/bin/python" >"$venv/managed_torch_version"
  "${install[@]}" "${requirements[@]}"
}

# colcon's install/setup.bash sources local_setup.*, so one line gives the whole environment.
write_environment_hooks() {
  local name shell
  echo "[ \"\${VIRTUAL_ENV:-}\" = '$venv' ] || . '$venv/bin/activate'" >"$venv/local_setup.sh"
  # The test harness, which the benchmarks and the demo also import.
  echo "export PYTHONPATH='$PWD/tools'\${PYTHONPATH:+:\$PYTHONPATH}" >>"$venv/local_setup.sh"
  if [[ -z ${ROS_DISTRO:-} ]]; then
    for name in AMENT_PREFIX_PATH CMAKE_PREFIX_PATH; do
      echo "export $name='$venv'\${$name:+:\$$name}" >>"$venv/local_setup.sh"
    done
    # The wheels' CMake files name include directories of the machine that built them.
    sed -i 's|"/opt/python/[^"]*"|""|' "$venv"/share/*/cmake/*_pyExport.cmake
  fi
  for shell in bash zsh; do ln -sf local_setup.sh "$venv/local_setup.$shell"; done
}

main() {
  require_package cmake cmake --version
  require_package g++ c++ --version
  [[ -z ${ROS_DISTRO:-} ]] || require_package python3-colcon-common-extensions colcon --help
  install_uv
  local python
  python=$(select_python)
  create_venv "$python"
  require_package "python$(get_python_version "$venv/bin/python")-dev" "$venv/bin/python" -c \
    'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")'
  install_packages
  write_environment_hooks
  # The interpreter that CMake generates the messages with; see the Makefile.
  [[ -n ${ROS_DISTRO:-} ]] || python=$venv/bin/python
  echo "$python" >"$venv/build_python"
}

[[ ${BASH_SOURCE[0]} != "$0" ]] || main
