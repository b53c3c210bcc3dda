# BUILD_IMAGE needs Node, npm and a shell. BASE_IMAGE needs only Node, at the path NODE.
ARG BUILD_IMAGE=docker.io/library/node:24-trixie-slim
ARG BASE_IMAGE=gcr.io/distroless/nodejs24-debian13:nonroot

# The bundle is plain JavaScript, so one native build serves every architecture.
FROM --platform=$BUILDPLATFORM $BUILD_IMAGE AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
# For `inject --alerts`.
COPY config/prometheus/rules.yaml config/prometheus/

# With no /usr/bin/env in the image, `kubectl exec … capacity-guard` needs an absolute shebang.
# ENTRYPOINT cannot expand NODE, so it starts Node through a link.
ARG NODE=/nodejs/bin/node
RUN npm run build \
 && sed -i "1s|.*|#!$NODE|" dist/capacity-guard.js \
 && mkdir -p /image/opt/capacity-guard /image/usr/local/bin \
 && cp -r dist config package.json /image/opt/capacity-guard/ \
 && ln -s "$NODE" /image/opt/capacity-guard/node \
 && ln -s /opt/capacity-guard/dist/capacity-guard.js /image/usr/local/bin/capacity-guard

# Bundling hides the packages. Their manifests let SBOM tools and scanners find them, and their licences go along.
# @bufbuild/protobuf has its two licences only in comments, which the bundle drops.
RUN npm ls --omit=dev --all --parseable >packages \
 && for package in $(sed -n 's|^/src/||p' packages); do \
      notices=/image/usr/share/capacity-guard/$package; \
      mkdir -p "$notices" \
      && find "$package" -maxdepth 1 -type f \( -name package.json -o -iname 'licen[cs]e*' -o -iname 'notice*' \) \
           -exec cp -t "$notices" {} + \
      || exit 1; \
    done \
 && protobuf=node_modules/@bufbuild/protobuf \
 && sed -sn '1,\|^[^/]|{\|^//|p}' $protobuf/dist/esm/wire/binary-encoding.js $protobuf/dist/esm/wire/varint.js \
      >/image/usr/share/capacity-guard/$protobuf/LICENSE \
 && chmod -R a+rX,go-w /image

FROM $BASE_IMAGE
COPY --from=build /image/ /
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 9601
# In MiB, for the pod's limit of 384. Without them, garbage can double the footprint.
ENTRYPOINT ["/opt/capacity-guard/node", "--max-old-space-size=256", "--max-semi-space-size=8", "/usr/local/bin/capacity-guard"]
CMD ["serve"]
