"""The largest image that a plan has memory for. An engine decodes it whole before it scales it down."""

PHOTO_PIXELS = 52_000_000
"""Above a phone's photo of 50 megapixels."""
