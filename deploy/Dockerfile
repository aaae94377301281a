# From the repository's root: docker build -f deploy/Dockerfile -t warpline .
FROM node:22-bookworm-slim AS base

FROM nvidia/cuda:13.0.1-devel-ubuntu22.04 AS build
RUN apt-get update \
 && apt-get install -y --no-install-recommends cmake g++-12 make \
 && rm -rf /var/lib/apt/lists/*
COPY --from=base /usr/local/bin /usr/local/bin
COPY --from=base /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN npm install --global pnpm@10.34.10
ENV CC=gcc-12 CXX=g++-12 CUDAHOSTCXX=g++-12
# Such as 90, to build for one card and finish sooner.
ARG WARPLINE_ARCHITECTURES=all
WORKDIR /source
COPY . .
RUN pnpm install --frozen-lockfile \
 && pnpm build \
 && pnpm --filter './packages/*' --filter './apps/*' --config.ignore-scripts=true pack --pack-destination /tarballs \
 && npm install --prefix /opt/warpline --ignore-scripts /tarballs/*.tgz

# The addons link the CUDA runtime in, so the image needs only the driver, which NVIDIA's container runtime mounts.
FROM base
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build /opt/warpline /opt/warpline
RUN ln -s /opt/warpline/node_modules/.bin/warpline /usr/local/bin/warpline
USER node
WORKDIR /home/node
ENTRYPOINT ["warpline"]
