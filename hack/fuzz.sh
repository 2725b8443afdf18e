#!/usr/bin/env bash
# Usage: fuzz.sh DURATION
# Runs every fuzz target in turn, as `go test -fuzz` takes one at a time.
set -euo pipefail

grep -rEo --include '*_test.go' '^func Fuzz[A-Za-z0-9_]+' cloudprovider internal | while IFS=: read -r file declaration; do
	go test "./$(dirname "$file")" -run '^$' -fuzz "^${declaration#func }\$" -fuzztime "$1"
done
