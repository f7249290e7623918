"""The mathematics, on arrays. Nothing here knows of HTTP, SQL or settings."""
