{{- /*
A template, because Helm never upgrades a chart's crds/ folder.
Deleting a CRD would delete every resource of its kind, so Helm, Flux and Argo CD are each told to keep it.
*/}}
{{- if .Values.crds.install }}
{{- $keep := include "cpuinfer.keep" . | fromYaml }}
{{- $crds := .Files.Get "files/crd.yaml" | required "files/crd.yaml is missing: run `make generate`" }}
{{- range splitList "\n---\n" $crds }}
---
{{ merge (fromYaml .) (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
{{- end }}
