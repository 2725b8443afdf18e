#!/usr/bin/env bash
# Usage: release.sh VERSION DIRECTORY OS/ARCH...
# Writes one archive for each platform, and checksums.txt.
set -euo pipefail

version=$1 dist=$2
shift 2
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
chmod 755 "$stage"
cp -R LICENSE README.md charts docs examples "$stage"
mkdir -p "$dist"

archives=()
for platform in "$@"; do
	GOOS=${platform%/*} GOARCH=${platform#*/} hack/build.sh "$version" "$stage/doks-autoscaler"
	archive=doks-autoscaler_${version}_${platform/\//_}.tar.gz
	(cd "$stage" && tar -czf - -- *) >"$dist/$archive"
	archives+=("$archive")
done

cd "$dist"
if command -v sha256sum >/dev/null; then
	sha256sum "${archives[@]}"
else
	shasum -a 256 "${archives[@]}"
fi | tee checksums.txt
