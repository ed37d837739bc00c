#!/usr/bin/env bash
# Installs genezoo into .venv and creates the MLflow database.
#   ./compile.sh [--if-needed] [EXTRAS]     EXTRAS: any of h5ad,dask,test,dev. PYTHON selects the interpreter.
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")"

if_needed=false
if [[ "${1:-}" == --if-needed ]]; then if_needed=true; shift; fi
extras="${1:-}"
version="$(< .python-version)"
site_packages=".venv/lib/python$version/site-packages"
stamp_prefix="$site_packages/genezoo-installed-"
fingerprint="$PWD $(cksum < pyproject.toml)"

has_required_version() {
    "$1" -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != sys.argv[1])' "$version" &> /dev/null
}
has_content() { [[ -f "$1" && "$(< "$1")" == "$2" ]]; }
is_installed() {
    has_content "$stamp_prefix$extras" "$fingerprint" && [[ -x .venv/bin/genezoo ]] && has_required_version .venv/bin/python
}
# A virtual environment holds absolute paths, so it is invalid after the checkout is moved.
is_venv_valid() {
    has_content .venv/checkout "$PWD" && has_required_version .venv/bin/python &&
        .venv/bin/python -m pip --version &> /dev/null
}

# Prints the path of an interpreter of the required version, after installing one if necessary.
find_python() {
    local candidate manager
    if [[ -n "${PYTHON:-}" ]]; then
        if has_required_version "$PYTHON"; then echo "$PYTHON"; return; fi
        echo "PYTHON=$PYTHON is not Python $version, which genezoo requires: unset PYTHON or set it to python$version." >&2
        return 1
    fi
    for candidate in "python$version" python3 python; do
        # The base interpreter, because the candidate may be in the .venv that is about to be deleted.
        if has_required_version "$candidate"; then "$candidate" -c 'import sys; print(sys._base_executable)'; return; fi
    done
    if command -v uv > /dev/null && uv python install --no-bin "$version" >&2; then
        uv python find --system "$version"
        return
    fi
    for manager in micromamba "${CONDA_EXE:-conda}"; do
        command -v "$manager" > /dev/null || continue
        rm -rf .python
        if "$manager" create --yes --quiet --prefix "$PWD/.python" --override-channels --channel conda-forge \
            "python=$version" >&2; then
            echo "$PWD/.python/bin/python"
            return
        fi
    done
    echo "genezoo requires Python $version: install it, or install uv, conda or micromamba, and run this again." >&2
    return 1
}

if $if_needed && is_installed; then exit; fi
# A second job that starts meanwhile waits here. macOS has no flock.
if command -v flock > /dev/null; then exec 9< pyproject.toml; flock 9; fi
if $if_needed && is_installed; then exit; fi

if ! is_venv_valid; then
    python="$(find_python)"
    rm -rf .venv
    "$python" -m venv .venv
    echo "$PWD" > .venv/checkout
fi
echo "Installing genezoo into $PWD/.venv. The first time takes a few minutes." >&2
.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".${extras:+[$extras]}" >&2
# pip compiles on one core. Without bytecode, importing MLflow takes five times as long.
.venv/bin/python -m compileall -qq -j 0 -x '/tests/' "$site_packages" || true  # some packages ship invalid examples
.venv/bin/python -m compileall -q zoo pipelines

# MLflow sends usage data unless this variable is set. A .pth file sets it in every process of this .venv.
echo 'import os; os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")' > "$site_packages/genezoo_no_telemetry.pth"
env -u MLFLOW_TRACKING_URI .venv/bin/python -c 'from pipelines.tracking import get_client; get_client()'
echo "$fingerprint" | tee "$stamp_prefix" > "$stamp_prefix$extras"

local_environment=" --env-manager=local"
if command -v conda > /dev/null; then local_environment+="   # or outside .venv, without that flag, through conda"; fi
cat >&2 <<MESSAGE
genezoo is installed. In a shell, first:
  cd $(printf %q "$PWD") && source .venv/bin/activate
Tune:     mlflow run . -e tune$local_environment
Review:   mlflow ui     then open http://127.0.0.1:5000/#/experiments/0/runs?workflowType=machine_learning
Predict:  ./run.sh TRAINING TEST_LANDMARKS OUTPUT     or try: ./run.sh --demo
MESSAGE
