"""Reads and downloads models. Runs in the init container and in Jobs."""
