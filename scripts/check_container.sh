#!/usr/bin/env bash
# Build the image with buildah, which needs no container engine, and use it as a user would. Run this as root.
#
#   scripts/check_container.sh [ROOTFS]
#
# ROOTFS is a folder made by `debootstrap --variant=minbase bookworm`; without it, one is made.
set -euo pipefail
source_folder=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod a+x "$work"

export BUILDAH_ISOLATION=chroot
buildah() { command buildah --storage-driver vfs --root "$work/storage" --runroot "$work/state" "$@"; }

rootfs=${1:-$work/rootfs}
[[ $# -gt 0 ]] || debootstrap --variant=minbase bookworm "$rootfs"
base=$(buildah from scratch)
buildah add --quiet "$base" "$rootfs" /
# Downloads trust what this machine trusts, as they must behind a proxy. The file is mounted only for the build.
buildah config --env SSL_CERT_FILE=/run/host-ca.crt --env PIP_CERT=/run/host-ca.crt "$base"
buildah commit --quiet --rm "$base" flows-base
buildah build --pull-never --build-arg BASE=flows-base --tag flows \
    --volume "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}:/run/host-ca.crt:ro" "$source_folder"
container=$(buildah from --pull-never flows)

install --directory --mode 777 "$work/data"
run() { buildah run --volume "$work/data:/data" "${user[@]}" "$container" -- /opt/flows/scripts/run "$@"; }
compiled() { run find /var/cache/flows -name '*.nbc' -o -name '*.so' | sort; }

user=()
echo "== The user is not root"
[[ $(run id -u) -ne 0 ]]

echo "== The main job on two ranks compiles nothing, and its record repeats it"
before=$(compiled)
run flows example bean2
time run mpirun -n 2 flows run bean2.toml -o out
diff <(echo "$before") <(compiled)
run mpirun -n 2 flows run out/run.json -o again >/dev/null
cmp "$work"/data/{out,again}/summary.csv

echo "== Pictures need no screen"
run flows report out --figures
run python -c "
import pyvista
plotter = pyvista.Plotter()
plotter.add_mesh(pyvista.read('out/frames/bayes_0.0.vtu'), color='black', line_width=3)
assert plotter.screenshot('view.png').std() > 0"

echo "== A user whom the image does not know can run it too"
user=(--user 4321:4321)
run mpirun -n 2 flows run bean2.toml -o other >/dev/null
cmp "$work"/data/{out,other}/summary.csv
echo "The container works."
