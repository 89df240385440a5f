# Install:    kubectl apply -k with an overlay that names your image: see docs/install.md
# Uninstall:  kubectl delete -k manifests/operator   (keeps the CRDs, and so the services)
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd
  - operator
