"""The pass for one gateway."""
