name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  images:
    needs: ci
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        # The newest patch of each supported minor.
        autoscaler: [1.35.2, 1.36.1, 1.37.0]
    env:
      AUTOSCALER_VERSION: ${{ matrix.autoscaler }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: make push VERSION="${GITHUB_REF_NAME#v}" IMAGE="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/doks-autoscaler"

  publish:
    needs: images
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: azure/setup-helm@v4
      - run: helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - run: |
          registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          make release push-chart VERSION="${GITHUB_REF_NAME#v}" IMAGE="$registry/doks-autoscaler" CHARTS="oci://$registry/charts"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
