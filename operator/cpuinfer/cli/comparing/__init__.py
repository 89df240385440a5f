"""What `cpuinfer compare` calculates and shows."""
