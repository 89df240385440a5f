"""The operator: watches, a work queue, and one pass for each service."""
