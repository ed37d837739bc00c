#!/usr/bin/env bash
# Runs the tests. Arguments go to pytest, with paths relative to the checkout.
set -euo pipefail
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")"
./compile.sh --if-needed test
OMP_NUM_THREADS=1 exec .venv/bin/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile "$@"
