"""What the passes of services and of gateways have in common."""
