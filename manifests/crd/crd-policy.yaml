# Generated from charts/cpuinfer/templates/crd-policy.yaml by `make generate`. Do not edit.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cpuinfer-crd-downgrade
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        resourceNames: [cpuinferenceservices.cpuinference.dev, cpuinferencegateways.cpuinference.dev]
        operations: [UPDATE]
  variables:
    - name: titles
      expression: >-
        [oldObject, object].map(crd, crd.spec.versions[0].schema.openAPIV3Schema.?title.orValue("cpuinfer 0.1.0"))
    - name: ranks
      expression: >-
        variables.titles.map(title, title.findAll("[0-9]+"))
        .map(parts, int(parts[0]) * 1000000 + int(parts[1]) * 1000 + int(parts[2]))
  validations:
    - expression: variables.ranks[0] <= variables.ranks[1]
      reason: Forbidden
      messageExpression: >-
        "the CRD of " + string(variables.titles[0]) + " was kept, because that of " + string(variables.titles[1]) +
        " would erase newer fields from every resource. To run the earlier operator, " +
        "upgrade to its chart with --set crds.install=false, or apply only its manifests/operator"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cpuinfer-crd-downgrade
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  policyName: cpuinfer-crd-downgrade
  validationActions: [Deny]
