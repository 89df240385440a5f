{{- /*
A template, because Helm never upgrades a chart's crds/ folder.
Deleting the CRD would delete every service, so Helm, Flux and Argo CD are each told to keep it.
*/}}
{{- if .Values.crds.install }}
{{- $keep := dict
  "helm.sh/resource-policy" "keep"
  "kustomize.toolkit.fluxcd.io/prune" "disabled"
  "argocd.argoproj.io/sync-options" "Prune=false,Delete=false"
}}
{{- $crd := .Files.Get "files/crd.yaml" | required "files/crd.yaml is missing: run `make generate`" | fromYaml }}
{{- merge $crd (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
