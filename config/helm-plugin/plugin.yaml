# `capacity-guard inject` as a post-renderer for Helm 4. Install it from a built clone or the package:
#   helm plugin install config/helm-plugin
apiVersion: v1
type: postrenderer/v1
name: capacity-guard
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: node
      args: ['${HELM_PLUGIN_DIR}/inject.js']
