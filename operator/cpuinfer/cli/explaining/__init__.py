"""`cpuinfer explain`: the cause of a failure, from a saved log."""
