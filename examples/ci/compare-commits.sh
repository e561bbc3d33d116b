#!/bin/sh
# Fails if a function or region of a benchmark got slower from one commit to another.
#
#     compare-commits.sh origin/main HEAD 'make bench' './bench --iterations 100'
#
# It leaves the comparison in sonde-diff.md and sonde-diff.svg.
set -eu
build=$3
benchmark=$4
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

check_out() {
	mkdir "$folder/$1"
	git archive "$2" | tar -x -C "$folder/$1"
	(cd "$folder/$1" && sh -c "$build")
}
check_out before "$1"
check_out after "$2"

# In turns, so that a machine that slows down meanwhile slows both.
for run in $(seq "${RUNS:-5}"); do
	for side in before after; do
		(cd "$folder/$side" && sonde record -o "$folder/$side-$run.sonde" -- sh -c "exec $benchmark")
	done
done

set -- "$folder"/before-*.sonde --vs "$folder"/after-*.sonde
sonde diff "$@" -o sonde-diff.svg
sonde diff "$@" -o sonde-diff.md --fail-above "${FAIL_ABOVE:-10}"
