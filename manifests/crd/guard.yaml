# kubectl has no "keep" annotation, so `kubectl delete -k manifests` would delete the CRD and every service with it.
# It reaches the CRD before this policy, which refuses.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cpuinfer-keep-crd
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
        To do that, delete the ValidatingAdmissionPolicyBinding cpuinfer-keep-crd and try again
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cpuinfer-keep-crd
spec:
  policyName: cpuinfer-keep-crd
  validationActions: [Deny]
