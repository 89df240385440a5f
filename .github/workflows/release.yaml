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

      - name: Check that the tag is the chart's version
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/cpuinfer/Chart.yaml
      - name: Push the image
        run: |
          pushed=$(make --silent image IMAGE="$IMAGE" ENGINE=docker PLATFORMS=linux/amd64,linux/arm64)
          echo "TAG=${pushed##*:}" >>"$GITHUB_ENV"
      - name: Build the wheel, and a chart and an OLM bundle that name the image
        run: |
          pip wheel --no-deps --wheel-dir dist .
          make .venv/.installed
          .venv/bin/python hack/bundle.py "$IMAGE:$TAG" "$RUNNER_TEMP/bundle"
          yq --inplace '.image.repository = strenv(IMAGE) | .image.tag = strenv(TAG)' charts/cpuinfer/values.yaml
          helm package charts/cpuinfer --destination dist
      - name: Push the OLM bundle and the chart
        run: |
          docker buildx build --tag "$IMAGE-bundle:$VERSION" --provenance=false --push "$RUNNER_TEMP/bundle"
          helm push dist/cpuinfer-*.tgz "oci://ghcr.io/$GITHUB_REPOSITORY_OWNER/charts"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/* crds/*.yaml
