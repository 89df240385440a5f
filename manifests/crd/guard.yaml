# kubectl has no "keep" annotation, so `kubectl delete -k manifests` would delete the CRD and every service with it.
# It reaches the CRD before this policy, which refuses. The finalizers keep the policy in force for every later run.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cpuinfer-crd-deletion
  finalizers: [cpuinference.dev/keep]
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        resourceNames: [cpuinferenceservices.cpuinference.dev, cpuinferencegateways.cpuinference.dev]
        operations: [DELETE]
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        the CRD was kept, because deleting it deletes every resource of its kind.
        To do that, remove the finalizer of the ValidatingAdmissionPolicyBinding cpuinfer-crd-deletion, delete that
        binding and try again
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cpuinfer-crd-deletion
  finalizers: [cpuinference.dev/keep]
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  policyName: cpuinfer-crd-deletion
  validationActions: [Deny]
