"""Results and records, on a folder or on S3."""
