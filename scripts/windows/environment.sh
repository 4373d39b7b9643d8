# shellcheck shell=bash
# Sets up the environment for the Wine in $WINE_ROOT, with no display, and makes its prefix on first use.
# It is also carried to GPU machines, so it uses nothing else from the checkout.

export WINEPREFIX=$WINE_ROOT/prefix
export WINELOADER=$WINE_ROOT/usr/lib/wine/wine64 WINESERVER=$WINE_ROOT/usr/lib/wine/wineserver
export WINEDEBUG=${WINEDEBUG:--all} WINE_D3D_CONFIG=renderer=vulkan
export WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe,winemenubuilder.exe='
export VKD3D_DEBUG=${VKD3D_DEBUG:-none} VKD3D_SHADER_CACHE_PATH=0
export VK_LOADER_DISABLE_INST_EXT_FILTER=1 VK_ADD_LAYER_PATH=$WINE_ROOT/layer${VK_ADD_LAYER_PATH:+:$VK_ADD_LAYER_PATH}
export VK_INSTANCE_LAYERS=VK_LAYER_PLANELINK_export${VK_INSTANCE_LAYERS:+:$VK_INSTANCE_LAYERS}
export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-$WINE_ROOT}
unset DISPLAY WAYLAND_DISPLAY
[[ -z ${PLANELINK_WINE_DISPLAY-} ]] || export DISPLAY=$PLANELINK_WINE_DISPLAY

if [[ ! -e $WINEPREFIX/ready ]]; then
    "$WINELOADER" wineboot --init &>/dev/null && touch "$WINEPREFIX/ready"
fi

if [[ -n ${PLANELINK_VKD3D_PROTON-} ]]; then
    for dll in d3d12.dll d3d12core.dll; do
        cmp -s "$PLANELINK_VKD3D_PROTON/$dll" "$WINEPREFIX/drive_c/windows/system32/$dll" ||
            cp --remove-destination "$PLANELINK_VKD3D_PROTON/$dll" "$WINEPREFIX/drive_c/windows/system32" || exit
    done
    WINEDLLOVERRIDES+=';d3d12,d3d12core=n'
else
    WINEDLLOVERRIDES+=';d3d12,d3d12core=b'
fi
