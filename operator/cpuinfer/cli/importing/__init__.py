"""Turns a hand-written deployment of an engine, or another operator's resource, into a resource of ours."""
