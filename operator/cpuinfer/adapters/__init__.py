"""Clients for the outside world."""
