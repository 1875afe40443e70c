#!/usr/bin/env bash
# Remake the pretrained policies of the named experiments: tools/pretrain.sh foraging soccer
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for name in "$@"; do
  ./marl train "$name" --out "$scratch/$name"
  rm -rf "policies/$name"
  cp -r "$scratch/$name/checkpoints" "policies/$name"
done
