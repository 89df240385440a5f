name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

env:
  IMAGE: ghcr.io/${{ github.repository }}

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - name: Check that the tag and the repository are the ones that the chart names
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          helm template charts/cpuinfer | grep -F "image: \"$IMAGE:${GITHUB_REF_NAME#v}\""
      - name: Build the wheel and the chart
        run: |
          pip wheel --no-deps --wheel-dir dist .
          helm package charts/cpuinfer --destination dist
      - name: Push the image, the OLM bundle and the chart
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION" --push .
          docker buildx build --tag "$IMAGE-bundle:$VERSION" --provenance=false --push bundle
          helm push dist/cpuinfer-*.tgz "oci://ghcr.io/$GITHUB_REPOSITORY_OWNER/charts"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/* crds/*.yaml
