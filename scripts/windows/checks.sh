# shellcheck shell=bash disable=SC2034 # The variables are for the checks.
# Shared by the checks that run Windows programs. It brings scripts/windows/lib.sh with it.

# shellcheck source=scripts/windows/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

cd "$ROOT" || exit
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
need_windows
need_wine
need_apt jq libvulkan-dev

SAMPLE=crates/planelink-cli/tests/data/quarters.jpg
MODEL=crates/planelink-model/tests/data/format-1.plmodel
INLINE='image+inline buffer+inline'
KERNELS=("$ROOT"/crates/planelink-cli/kernels/probe.cu "$ROOT"/crates/test-kernels/sources/suite.cu
    "$ROOT"/crates/planelink/kernels/shim.cu "$ROOT"/crates/test-kernels/sources/network.cu
    "$ROOT"/crates/planelink-model/kernels/tensors.cu)

build_for_checks() {
    build_test_programs dev
    export PLANELINK_WINE_BRIDGE=$work/planelink_wine.dll
    build_bridge dev "$PLANELINK_WINE_BRIDGE"
}

wine() { timeout 600 scripts/wine "$@" </dev/null; }

# expect PATTERN PROGRAM [ARG...]: the program succeeds, and prints a line that matches.
expect() {
    wine "${@:2}" >"$work/output" || die "${*:2} failed: $(<"$work/output")"
    grep -E "$1" "$work/output" || die "${*:2} printed no '$1': $(<"$work/output")"
}

# probe 'ROUTE...' REASON [ARG...]: just these routes pass, and one of the others gives this reason.
probe() {
    wine "$COMMAND" probe --json --size 67x33 --timeout 120 "${@:3}" >"$work/output" || true
    jq -e --arg routes "$1" --arg reason "$2" '.routes | all(.status != "fail") and any(.reason // "" | contains($reason))
        and (map(select(.status == "pass").route) | join(" ")) == $routes' "$work/output" >/dev/null ||
        die "probe ${*:3} should pass $1 and say '$2': $(<"$work/output")"
    echo "probe ${*:3}: $1"
}
