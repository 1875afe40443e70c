#!/usr/bin/env bash
# Film an experiment in Gazebo's window for the README. Needs Xvfb, xwd and ImageMagick.
#   ./marl shell -- tools/animate.sh soccer [key=value ...]
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
export DISPLAY=:${SCREEN:-97}
Xvfb "$DISPLAY" -screen 0 1200x850x24 &
screen=$!
sleep 1
./marl eval "$@" gui=true episodes=1000 --out "$scratch/run" &
run=$!
trap 'kill $run; wait $run || true; kill $screen; rm -rf "$scratch"' EXIT
sleep 17  # for the window to open
for frame in $(seq 100 159); do
  sleep 0.45 &
  xwd -root -silent -out "$scratch/$frame.xwd"
  wait $!
done
# At four and a half times the speed, without the title bar.
convert -delay 10 "$scratch"/*.xwd -crop 1060x760+70+70 +repage -scale 400 +dither -colors 128 \
  -layers optimize "docs/images/$1.gif"
