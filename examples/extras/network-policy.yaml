# What models need in a namespace that denies all traffic by default. Narrow both policies to taste.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cpuinfer-clients
spec:
  podSelector:
    matchLabels:
      cpuinference.dev/component: server
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8000
      from:
        - podSelector: {}
        # OpenShift's router. Elsewhere, name the namespace of your Ingress controller or Gateway.
        - namespaceSelector:
            matchLabels:
              policy-group.network.openshift.io/ingress: ""
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cpuinfer-downloads
spec:
  # A policy cannot tell an init container from the rest of its pod.
  podSelector:
    matchExpressions:
      - {key: cpuinference.dev/service, operator: Exists}
  policyTypes: [Egress]
  egress:
    # Cluster DNS, which listens on 5353 on OpenShift.
    - to:
        - namespaceSelector: {}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    # The Hub, a bucket or a registry. A model on a claim needs neither rule.
    - ports:
        - port: 443
