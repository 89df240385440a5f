"""The decisions about a gateway: its names, its keys, its objects and its edits."""
