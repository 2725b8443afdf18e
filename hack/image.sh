#!/usr/bin/env bash
# Usage: image.sh build|push IMAGE:TAG [FLAG...]
# Hides the differences between Docker and Podman. Reads DOCKER and PLATFORMS, as the Makefile sets them.
set -euo pipefail

action=$1 image=$2
shift 2
read -ra engine <<<"$DOCKER"
IFS=, read -ra platforms <<<"$PLATFORMS"

podman_build() {
	local output=--tag platform
	if ((${#platforms[@]} > 1)); then
		output=--manifest
	fi
	# Podman would add to an earlier manifest list of that name, and fail on a plain image.
	{ "${engine[@]}" manifest rm "$image" || "${engine[@]}" untag "$image" "$image"; } >/dev/null 2>&1 || true

	# One at a time, as the bases of all platforms share a name in Podman's store.
	for platform in "${platforms[@]}"; do
		# Podman 4.3 leaves BUILDPLATFORM empty, and would compile under emulation.
		"${engine[@]}" build "$@" --platform "$platform" --build-arg "BUILDPLATFORM=linux/$(go env GOHOSTARCH)" "$output" "$image" .
	done
}

case $action,$DOCKER,$PLATFORMS in
build,*podman*) podman_build "$@" ;;
build,*) "${engine[@]}" build "$@" --platform "$PLATFORMS" --tag "$image" . ;;
push,*podman*,*,*) "${engine[@]}" manifest push --all "$image" "docker://$image" ;;
push,*) "${engine[@]}" push "$image" ;;
*) echo "unknown action: $action" >&2 && exit 1 ;;
esac
