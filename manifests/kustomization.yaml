# Install:    kubectl apply -k manifests
# Uninstall:  kubectl delete -k manifests/operator   (keeps the CRD, and so the services)
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd
  - operator
