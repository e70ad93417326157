# From the repository's root:
#   docker buildx build --platform linux/amd64,linux/arm64 -f deploy/Dockerfile -t REGISTRY/nodevouch:0.1.0 --push .
# The contents are those of `cargo xtask image`. A test holds the two together.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN set -eu; \
    case "$TARGETARCH" in amd64) cpu=x86_64 ;; arm64) cpu=aarch64 ;; *) echo "no build for $TARGETARCH"; exit 1 ;; esac; \
    target="$cpu-unknown-linux-gnu"; \
    if [ "$cpu" != "$(uname -m)" ]; then \
        apt-get update; \
        apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
        rustup target add "$target"; \
    fi; \
    mkdir -p /out/host; \
    cp LICENSE /out/; \
    for program in nodevouch-agent nodevouch-controller; do \
        cargo rustc --locked --release --target "$target" --package "$program" --bin "$program" \
            -- -C target-feature=+crt-static -C "linker=$cpu-linux-gnu-gcc"; \
        cp "target/$target/release/$program" /out/; \
    done

FROM scratch
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/nodevouch-controller"]
