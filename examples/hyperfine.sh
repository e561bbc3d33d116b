#!/bin/sh
# Times a command with hyperfine, and profiles the same runs, without those that warm up.
#
#     hyperfine.sh before.sonde './old input' && hyperfine.sh after.sonde './new input'
#     sonde diff before.sonde after.sonde --process old,new
set -eu
log=$1
command=$2
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
mkfifo "$folder/control"

# hyperfine runs --prepare before each run. The first of those only warms up.
prepare="if [ -e $folder/warm ]; then echo next-run resume >$folder/control; else : >$folder/warm; fi"
sonde record --paused --control "$folder/control" -o "$log" -- \
	hyperfine --warmup 1 --runs "${RUNS:-10}" --prepare "$prepare" "$command"
