# shellcheck shell=bash
# Shared by the scripts: where things are, and helpers that install what is missing and say so.
#
#   source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"     (../lib.sh from scripts/checks)
#
#   ROOT, TARGET, TOOLS        the checkout, cargo's target folder, and the folder under it for installed tools
#   need_apt PACKAGE...        Debian or Ubuntu packages, as root or through sudo
#   need_pip REQUIREMENT...    Python packages, into the environment $VENV, whose programs go on PATH
#   need_conda NAME SPEC...    conda-forge packages, into the folder $TOOLS/NAME
#   unpack_debian DIR SUITE PACKAGE... [-- PACKAGE...]
#                              another suite's packages, beside the system's; those after -- without what they need
#   need_rust, need_vulkan     what every build needs, and what every run needs
#   run_tests COMMAND...       runs Rust tests, and fails if none ran
#   say TEXT, die TEXT         a remark on standard error; `die` then exits

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TARGET=$(realpath -m "${CARGO_TARGET_DIR:-$ROOT/target}")
export CARGO_TARGET_DIR=$TARGET
TOOLS=$TARGET/tools
VENV=$TOOLS/venv
# The exit status of a check that this machine does not allow. scripts/test then lists it as not run.
export NOT_RUN=77

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the calling script, which is its manual.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# Runs a command that runs Rust tests, and fails if its filter left none.
run_tests() {
    local log status=0
    log=$(mktemp)
    "$@" | tee "$log" || status=$?
    grep -q '^test result: [A-Za-z]*\. [1-9]' "$log" || ((status)) || { status=1 && echo "error: no test ran: $*" >&2; }
    rm "$log"
    return "$status"
}

need_apt() {
    if ! have dpkg-query; then
        say "Not Debian or Ubuntu, so assuming that you have the equivalents of: $*"
        return
    fi
    local package missing=() sudo=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == *[ih]i* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        have sudo || die "packages are missing; as root, run: apt-get install ${missing[*]}"
        sudo=(sudo)
    fi
    say "Installing with apt: ${missing[*]}"
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    local install=("${apt[@]}" install -y --no-install-recommends "${missing[@]}")
    # The package lists are often absent or stale, but refreshing them every time is slow.
    "${install[@]}" >/dev/null 2>&1 && return
    "${apt[@]}" update >&2 || true
    "${install[@]}" >/dev/null || die "apt could not install: ${missing[*]}"
}

need_pip() {
    if ! "$VENV/bin/python" -c 'import pip' 2>/dev/null; then
        python3 -c 'import ensurepip' 2>/dev/null || need_apt python3 python3-venv
        python3 -m venv --clear "$VENV"
    fi
    [[ :$PATH: == *":$VENV/bin:"* ]] || export PATH=$VENV/bin:$PATH
    local stamp
    stamp=$VENV/installed-$(cksum <<<"$*" | cut -d' ' -f1)
    [[ -e $stamp ]] && return
    say "Installing with pip, into $VENV: $*"
    "$VENV/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
    touch "$stamp"
}

need_conda() {
    local prefix=$TOOLS/$1 client
    shift
    [[ $(cat "$prefix/installed" 2>/dev/null) == "$*" ]] && return
    say "Installing from conda-forge, into $prefix: $*"
    rm -rf "$prefix"
    if client=$(command -v micromamba || command -v mamba || command -v conda); then
        "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    else
        need_pip 'py-rattler>=0.15'
        "$VENV/bin/python" "$ROOT/scripts/conda_install.py" "$prefix" "$@"
    fi
    echo "$*" >"$prefix/installed"
}

unpack_debian() {
    local root=$1 state=$1/apt package whole=()
    need_apt debian-archive-keyring
    rm -rf "${root:?}"
    mkdir -p "$state"/{lists,archives}/partial
    : >"$state/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
        "${DEBIAN_MIRROR:-http://deb.debian.org/debian} $2 main" >"$state/sources.list"
    shift 2
    while (($#)) && [[ $1 != -- ]]; do whole+=("$1") && shift; done
    local apt=(apt-get -qq -o Dir::Etc::sourcelist="$state/sources.list" -o Dir::Etc::sourceparts=-
        -o Dir::State::lists="$state/lists" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
        -o APT::Sandbox::User=root -o Debug::NoLocking=true)
    "${apt[@]}" update >&2
    "${apt[@]}" install -y --download-only --no-install-recommends "${whole[@]}" >&2
    (($# < 2)) || (cd "$state/archives" && "${apt[@]}" download "${@:2}" >&2)
    for package in "$state"/archives/*.deb; do dpkg -x "$package" "$root"; done
    rm -rf "$state"
}

need_rust() {
    have cargo || die "cargo is not on PATH; install Rust from https://rustup.rs"
    have c++ || need_apt g++ libc6-dev
}

# Builds kernels for both vendors, with neither's toolkit.
need_clang() { need_apt clang-19 clang-tools-19 lld-19; }

# The loader, and lavapipe for a machine with no GPU.
need_vulkan() { need_apt libvulkan1 mesa-vulkan-drivers; }

# EGL, GLX and llvmpipe.
need_opengl() { need_apt libegl1 libegl-mesa0 libgl1 libglx-mesa0 libgl1-mesa-dri libgles2; }

# Installs the Khronos validation layer and points the Vulkan loader at it. Debian 12's own does not know current
# drivers' extensions, and blocks for seconds where a second thread signals a timeline.
need_validation_layer() {
    local prefix=$TOOLS/validation-layer
    need_conda validation-layer vulkan-validation-layers=1.4.341
    mkdir -p "$prefix/chosen"
    local library=$prefix/lib/libVkLayer_khronos_validation.so
    ln -sf "$library" "$prefix/lib/libstdc++.so.6" "$prefix/lib/libgcc_s.so.1" "$prefix/chosen/"
    cp "$prefix/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json" "$prefix/chosen/"
    export VK_ADD_LAYER_PATH=$prefix/chosen${VK_ADD_LAYER_PATH:+:$VK_ADD_LAYER_PATH}
    # It needs a newer C++ library than the one that a driver would load first.
    export LD_LIBRARY_PATH=$prefix/chosen${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}
