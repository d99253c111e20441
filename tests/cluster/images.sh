#!/usr/bin/env bash
# Build docker/Dockerfile with no Docker engine and no registry, on a Debian made by debootstrap. Needs root.
#   images.sh FOLDER    leaves both images in FOLDER/oci
set -euo pipefail
out=$1 root=$(dirname "$(readlink -f "$0")")/../..
base=localhost/debian:bookworm-slim
builder() { buildah --root "$out/containers" --runroot "$out/run" "$@"; }

mkdir -p "$out"
if ! builder inspect --type image $base >/dev/null 2>&1; then
  container=$(builder from scratch)
  tree=$(builder mount "$container")
  debootstrap --variant=minbase bookworm "$tree" >/dev/null
  rm -rf "$tree"/var/cache/apt/archives/*.deb "$tree"/usr/share/{doc,locale,man}/*
  echo force-unsafe-io >"$tree/etc/dpkg/dpkg.cfg.d/unsafe-io"
  # Trust what this machine trusts, in case it reaches PyPI through a proxy.
  cp /etc/ssl/certs/ca-certificates.crt "$tree/etc/host.pem"
  builder config --env PIP_CERT=/etc/host.pem --env SSL_CERT_FILE=/etc/host.pem "$container"
  builder commit --quiet --rm "$container" $base >/dev/null
fi
for target in runner builder; do
  image=localhost/torchhound-$target:test
  builder bud --quiet --layers --isolation chroot --pull-never --build-arg BASE=$base \
    --file "$root/docker/Dockerfile" --target $target --tag $image "$root" >/dev/null
  builder push --quiet --disable-compression $image "oci:$out/oci:$image"
done
