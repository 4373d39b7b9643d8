# shellcheck shell=bash
# Shared by the scripts that build for Windows and run under Wine. It brings scripts/lib.sh with it.
#
#   WINDOWS, WINE_ROOT           the Rust target, and the folder that Wine 10 is unpacked into
#   need_windows, need_wine      the cross compiler, and that Wine with a prefix
#   windows_cargo VERB ARG...    cargo for the Windows target; `run` and `test` go through scripts/wine
#   build_test_programs PROFILE  what the tests run
#   build_ngx PROFILE DIR        nvngx.dll, and the test game beside it
#   build_bridge PROFILE FILE    the bridge DLL, in cargo's `dev` or `release` profile

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

WINDOWS=x86_64-pc-windows-gnu
WINE_ROOT=$(realpath -m "$TOOLS/wine")
WINE_LIBS=$WINE_ROOT/usr/lib/x86_64-linux-gnu
windows_flags=()

need_windows() {
    need_rust
    # The GLSL compiler needs std::mutex, which only this variant has.
    need_apt gcc-mingw-w64-x86-64-posix g++-mingw-w64-x86-64-posix
    export CC_x86_64_pc_windows_gnu=x86_64-w64-mingw32-gcc-posix CXX_x86_64_pc_windows_gnu=x86_64-w64-mingw32-g++-posix
    export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_LINKER=$CC_x86_64_pc_windows_gnu
    [[ -d $(rustc --print target-libdir --target $WINDOWS) ]] && return
    [[ ! -e $TOOLS/rust-src ]] && have rustup && timeout 120 rustup target add $WINDOWS >&2 && return

    # No prebuilt standard library can be had, so cargo builds one from its source.
    need_conda rust-src "rust-src=$(rustc --version | cut -d' ' -f2)"
    export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$TOOLS/rust-src/lib/rustlib/src/rust/library
    windows_flags=(-Zbuild-std)
}

# Cargo splits its runner at spaces, so that is found through PATH, as is the wrapper for dlltool.
windows_cargo() {
    PATH=$ROOT/scripts/windows/bin:$PATH CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=planelink-wine \
        cargo "$1" --target $WINDOWS "${windows_flags[@]}" "${@:2}"
}

# Builds the library's tests and example, and the command, in cargo's `dev` or `release` profile. Sets COMMAND,
# UNIT_TESTS, SUITE and SHIM to their paths. The same packages in both builds make them share their dependencies.
build_test_programs() {
    need_apt jq
    local built flags=(--profile "$1" --package planelink --package planelink-cli --message-format json-render-diagnostics)
    built=$(windows_cargo build "${flags[@]}" --bin planelink --example d3d12_shim &&
        windows_cargo test "${flags[@]}" --no-run --lib --test suite)
    program() { jq -rs "map(select(.executable and ($1)).executable) | first" <<<"$built"; }
    # shellcheck disable=SC2034 # They are the result.
    {
        COMMAND=$(program '.target.kind == ["bin"] and .target.name == "planelink"')
        UNIT_TESTS=$(program '.target.kind == ["lib"]')
        SUITE=$(program '.target.name == "suite"')
        SHIM=$(program '.target.name == "d3d12_shim"')
    }
}

build_ngx() {
    local built=$TARGET/$WINDOWS/${1/#dev/debug}
    windows_cargo build --profile "$1" --package planelink-guest --package planelink-test-game
    x86_64-w64-mingw32-strip -o "$2/nvngx.dll" "$built/planelink_guest.dll"
    x86_64-w64-mingw32-strip -o "$2/game.exe" "$built/game.exe"
}

# Debian 13's Wine 10 and lavapipe, with the libraries that they need, beside the host's own packages.
# Wine 8, which Debian 12 has, cannot start a program built with today's Rust.
unpack_wine() {
    say "Unpacking Wine 10 from Debian 13, into $WINE_ROOT (1.5 GB)"
    need_apt patchelf
    local program
    unpack_debian "$WINE_ROOT" trixie wine64 mesa-vulkan-drivers -- wine64-tools

    for program in wine64 wineserver64 winebuild; do
        cp "$WINE_ROOT/usr/lib/wine/$program"{,.unpatched}
        patchelf --set-interpreter "$WINE_LIBS/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$WINE_LIBS" \
            "$WINE_ROOT/usr/lib/wine/$program"
    done
    ln -sf wineserver64 "$WINE_ROOT/usr/lib/wine/wineserver"
    ln -sfn . "$WINE_ROOT/usr/share/wine/wine"
    # Debian's install script would add this one.
    cp "$WINE_ROOT/usr/x86_64-w64-mingw32/lib/zlib1.dll" "$WINE_LIBS/wine/x86_64-windows"
    mark_builtin "$WINE_LIBS/wine/x86_64-windows/zlib1.dll"
    touch "$WINE_ROOT/unpacked"
}

# Wine knows its own DLLs by this text in their DOS stub.
mark_builtin() {
    { printf 'Wine builtin DLL' && head -c 16 /dev/zero; } | dd of="$1" bs=1 seek=64 conv=notrunc status=none
}

need_wine() {
    [[ -e $WINE_ROOT/unpacked ]] || unpack_wine
    local layer=$WINE_ROOT/layer/export_layer source=$ROOT/scripts/windows/export_layer
    cmp -s "$source.c" "$layer.c" && return
    need_apt gcc libc6-dev libvulkan-dev
    mkdir -p "$WINE_ROOT/layer"
    cc -O2 -shared -fPIC "$source.c" -o "$layer.so"
    cp "$source".{json,c} "$WINE_ROOT/layer"
}

# The bridge is a Linux library that carries a Windows export table, which winebuild writes.
build_bridge() {
    local profile=$1 file=$2 folder=${1/#dev/debug} winebuild
    if ! winebuild=$(command -v winebuild); then
        [[ -e $WINE_ROOT/unpacked ]] || unpack_wine
        winebuild=$WINE_ROOT/usr/lib/wine/winebuild
    fi
    cargo build --quiet --profile "$profile" --package planelink-wine
    local archive=$TARGET/$folder/libplanelink_wine.a work=$TARGET/$folder/planelink-wine
    mkdir -p "$work" "$(dirname "$file")"
    # A function named win_NAME is exported as NAME.
    readelf --wide --syms "$archive" |
        awk '$5 == "GLOBAL" && $7 != "UND" && $8 ~ /^win_/ { print "@ cdecl -norelay", substr($8, 5) "()", $8 }' \
            >"$work/exports.spec"
    "$winebuild" --dll -m64 -fPIC --filename planelink_wine.dll --entry planelink_dll_main \
        -E "$work/exports.spec" -o "$work/exports.s"
    echo '{ global: __wine_spec_nt_header; local: *; };' >"$work/symbols.map"
    c++ -shared -s -static-libstdc++ -o "$file" "$work/exports.s" "$archive" -lpthread -ldl \
        -Wl,-Bsymbolic,--gc-sections,-z,defs,-z,nodelete,--version-script="$work/symbols.map"
}

# Makes lavapipe under Wine the graphics side of a stand-in compute driver: cuda, hip6, hip7 or zluda.
# Further arguments are the source files of the kernels that it is to run.
use_stand_in() {
    local folder=$TARGET/debug/wine-stand-in variable=${1%[0-9]} source
    need_apt g++
    cargo build --quiet --package planelink-test-driver
    mkdir -p "$folder"
    cp --remove-destination "$TARGET/debug/libplanelink_test_driver.so" "$folder/driver.so"
    echo '{"file_format_version": "1.1.2", "layer": {"name": "VK_LAYER_PLANELINK_stand_in", "type": "GLOBAL",
        "library_path": "./driver.so", "api_version": "1.4.0", "implementation_version": "1", "description": ""}}' \
        >"$folder/layer.json"
    export VK_ADD_LAYER_PATH=$folder VK_INSTANCE_LAYERS=VK_LAYER_PLANELINK_stand_in
    export "PLANELINK_${variable^^}_DRIVER=$folder/driver.so" PLANELINK_TEST_DRIVER="flavour=$1;cache=$folder"
    for source in "${@:2}"; do PLANELINK_TEST_DRIVER+=";source=$source"; done
}
