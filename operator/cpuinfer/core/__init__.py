"""Every decision, as pure functions: sizing, the objects and the diagnosis."""
