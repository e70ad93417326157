# A tag such as v0.1.0 publishes the image, the chart, the binaries and the plugin's krew manifest.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  RUSTUP_TOOLCHAIN: 1.95.0
jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version of the crates and of the chart
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml

  binaries:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build
        run: |
          programs=(kubectl-nodevouch nodevouch-controller)
          if [ "$RUNNER_OS" = Linux ]; then programs+=(nodevouch-agent); fi
          mkdir dist
          for program in "${programs[@]}"; do
            cargo build --locked --release --package "$program"
            tar -czf "dist/$program-$PLATFORM.tar.gz" LICENSE -C target/release "$program"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  publish:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - uses: docker/setup-buildx-action@v3
      - name: Image and chart
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}"
          echo "$GH_TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          docker buildx build --platform linux/amd64,linux/arm64 --file deploy/Dockerfile --tag "$image:${GITHUB_REF_NAME#v}" --push .
          sed -i "s|repository: localhost/nodevouch|repository: $image|" deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          helm push dist/nodevouch-[0-9]*.tgz "oci://$image/charts"
      - name: Krew manifest
        run: |
          cat >dist/krew-nodevouch.yaml <<END
          apiVersion: krew.googlecontainertools.github.com/v1alpha2
          kind: Plugin
          metadata:
            name: nodevouch
          spec:
            version: $GITHUB_REF_NAME
            homepage: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY
            shortDescription: Tell what each node is and whether to use it
            description: Finds control planes under every installer's convention, and nodes fit for NodePort traffic.
            platforms:
          END
          for platform in linux-amd64 linux-arm64 darwin-arm64; do
            archive="kubectl-nodevouch-$platform.tar.gz"
            cat >>dist/krew-nodevouch.yaml <<END
              - selector: {matchLabels: {os: ${platform%-*}, arch: ${platform#*-}}}
                uri: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME/$archive
                sha256: $(sha256sum "dist/$archive" | cut -d ' ' -f 1)
                bin: kubectl-nodevouch
          END
          done
      - name: Release
        run: |
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/* SHA256SUMS
