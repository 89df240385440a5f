apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - user-roles.yaml
  - deployment.yaml
configurations:
  - images.yaml
# An overlay that replaces another name changes nothing, and the pods that ran before would stay unnoticed.
# A selector cannot change, so with this label the API server refuses an upgrade across a change of that name.
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: cpuinfer, namespace: cpuinfer-system}
      spec:
        selector:
          matchLabels: {registry.invalid/cpuinfer: see-CHANGELOG.md-to-upgrade}
        template:
          metadata:
            labels: {registry.invalid/cpuinfer: see-CHANGELOG.md-to-upgrade}
