"""One builder for each kind. All return plain manifests."""
