#!/usr/bin/env bash
# Usage: apidiff.sh COMMIT
# Fails if a program written against the exported Go API of that commit could stop compiling.
# In test/compat/testdata, undocumented.txt lists the changed names that no user doc showed, and upgraded.txt those
# that have an upgrade step in the changelog.
set -euo pipefail
cd "$(dirname "$0")/.."

git cat-file -e "$1^{commit}" || { echo "commit $1 is not in this clone: run git fetch --unshallow" >&2; exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$1" go.mod go.sum cloudprovider internal | tar -x -C "$work"

for package in $(cd "$work" && go list ./cloudprovider/...); do
	if ! go list "$package" >/dev/null 2>&1; then
		echo "${package##*/}: package removed" >>"$work/changes"
		continue
	fi
	(cd "$work" && apidiff -w released.api "$package")
	apidiff -incompatible "$work/released.api" "$package" | sed "s|^- |${package##*/}.|" >>"$work/changes"
done
cat test/compat/testdata/{undocumented,upgraded}.txt >"$work/allowed"
broken=$(awk -F ': ' 'FILENAME == ARGV[1] { free[$0]; next } !($1 in free)' "$work/allowed" "$work/changes")
[[ -z $broken ]] || { printf 'The Go API has changed incompatibly since %s:\n%s\n' "$1" "$broken" >&2; exit 1; }
