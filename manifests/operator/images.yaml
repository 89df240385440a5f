# Lets an overlay's `images:` reach CPUINFER_HELPER_IMAGE as well as the container.
images:
  - kind: Deployment
    path: spec/template/spec/containers/env/value
