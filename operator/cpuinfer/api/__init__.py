"""The public contract: the resource, its status and its reasons."""
