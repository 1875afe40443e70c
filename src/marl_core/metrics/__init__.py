"""Episode results: their aggregation, and their logs on disk."""
