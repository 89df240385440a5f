"""The program in the pods of a CpuInferenceGateway. It routes, admits and counts."""
