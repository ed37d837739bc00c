#!/usr/bin/env bash
# ./run.sh TRAINING TEST_LANDMARKS OUTPUT [OPTIONS]     ./run.sh --demo     ./run.sh --help
set -euo pipefail
checkout="$(dirname "$(realpath "${BASH_SOURCE[0]}")")"
"$checkout/compile.sh" --if-needed
exec "$checkout/.venv/bin/genezoo" run "$@"
