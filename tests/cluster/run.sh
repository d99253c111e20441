#!/usr/bin/env bash
# Run the tests marked `cluster`: run.sh PYTEST [ARGUMENT...]
# With TEST_KUBECONFIG set they take that cluster. Otherwise this starts one, if the machine allows it.
# The command in MEANWHILE runs first, while the cluster's images are built: that takes minutes, on one core.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
tests=("$@" -m cluster)

can_start() { [ "$(id -u)" = 0 ] && [ -d /sys/fs/cgroup/memory ] && hash apt-get micromamba 2>/dev/null; }
meanwhile() { bash -c "${MEANWHILE:-}"; }
if [ -n "${TEST_KUBECONFIG:-}" ] || ! can_start; then
  meanwhile
  exec "${tests[@]}"
fi

export CLUSTER_NAME=torchhound$$ CLUSTER_HOME=/tmp/torchhound$$
trap '"$here/cluster.sh" down; rm -rf --one-file-system "$CLUSTER_HOME"' EXIT
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah debootstrap postgresql >/dev/null
"$here/cluster.sh" install
unshare --mount "$here/images.sh" "$CLUSTER_HOME/images" &
status=0
meanwhile || status=$?
wait $!
[ "$status" = 0 ] || exit "$status"
"$here/cluster.sh" up
"$here/cluster.sh" gpus 1
tar -C "$CLUSTER_HOME/images/oci" -c blobs index.json oci-layout | "$here/cluster.sh" ctr images import -
"$here/cluster.sh" run env TEST_KUBECONFIG="$CLUSTER_HOME/state/kubeconfig" TEST_HOST=10.88.0.1 \
  PATH="$PATH:$CLUSTER_HOME/tools/bin" "${tests[@]}"
