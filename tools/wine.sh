#!/usr/bin/env bash
# Run Windows' Python, with the Windows build of every dependency, under Wine 8 or later:
#
#     tools/wine.sh -m pytest
#
# The first run sets up .venv/wine. It needs wine, micromamba, and the .venv that make sets up.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
home=$root/.venv/wine
site=$home/prefix/drive_c/venv/Lib/site-packages
export WINEPREFIX=$home/prefix WINEDEBUG=-all LANG=C.UTF-8
export WINEDLLOVERRIDES="ucrtbase=n,b" # Microsoft's, from Python's folder: NumPy needs more than Wine's has
WINEDLLOVERRIDES+=";winealsa.drv=;mscoree=;mshtml=;winedbg.exe=" # nothing may open a dialog and wait
export KMP_AFFINITY=disabled # torch would ask for NUMA nodes
unset PYTHONPATH

# Python under Wine takes a pipe for its output, but not a terminal or a file. Whatever outlives it,
# such as Wine's own services, would keep that pipe open, so it is all stopped.
windows() {
    (
        trap 'wineserver --kill || true' EXIT
        timeout --foreground --kill-after=10 25m wine "$@" </dev/null 2>&1
    ) | cat
}

set_up() {
    wine winecfg -v win10 </dev/null &>/dev/null
    # Python 3.12 asks WMI for the system's name, which Wine 8 cannot answer.
    CONDA_OVERRIDE_WIN=10 micromamba create --quiet --yes --channel conda-forge \
        --platform win-64 --prefix "$home/python" python=3.11 >/dev/null
    windows "$home/python/python.exe" -m venv --without-pip 'C:\venv'
    # Unlike pip, uv also reads each requirement's markers as Windows would.
    "$root/.venv/bin/python" -m pip install --quiet uv
    "$root/.venv/bin/uv" pip install --quiet --system-certs --target "$site" \
        --python "$root/.venv/bin/python" --python-version 3.11 --python-platform windows \
        --requirements "$root/requirements.txt" pytest pytest-timeout pytest-xdist \
        "hypothesis<6.156" # later ones need bcryptprimitives.dll, which Wine 8 lacks
    # pyserial looks this function up as it loads, and Wine 8 has none. It only words an error.
    sed -i 's/= cfgmgr32.CM_MapCrToWin32Err/= cfgmgr32.CM_Get_Parent/' \
        "$site/serial/tools/list_ports_windows.py"
    # The models are fetched on this side, where pip is set up.
    local cache=$WINEPREFIX/drive_c/users/$(id -un)/AppData/Local/aero-teleop/Cache
    mkdir -p "$cache"
    (cd "$root" && .venv/bin/python -c '
import shutil, sys
from rig.sim import vendor_model
from rig.vision.model import load_networks
vendor_model.load()
for path in vendor_model.cached_path(), load_networks().path:
    shutil.copy(path, sys.argv[1])' "$cache")
    touch "$home/ready"
}

mkdir -p "$WINEPREFIX"
wineboot </dev/null &>/dev/null
if [ ! "$home/ready" -nt "$root/.venv/ready" ]; then
    set_up
fi
windows 'C:\venv\Scripts\python.exe' "$@"
