#!/usr/bin/env bash
# Install what the tests marked `full` need, where this machine allows it. A test whose program is missing says so.
#   install_programs.sh FOLDER
set -euo pipefail
tools=$PWD/$1

if hash micromamba 2>/dev/null && ! [ -x "$tools/bin/minio" -a -x "$tools/bin/docker-compose" ]; then
  micromamba create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge minio-server docker-compose
fi
if ! hash chromium 2>/dev/null && [ "$(id -u)" = 0 ] && hash apt-get 2>/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-liberation >/dev/null
fi
if ! hash valgrind 2>/dev/null && [ "$(id -u)" = 0 ] && hash apt-get 2>/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends valgrind >/dev/null
fi
