# Speech to text. docs/speech.md has a client.
apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: whisper
spec:
  model:
    uri: openai/whisper-tiny
