"""Durable storage for suites, journals and output, on a volume or in S3. Its contents outlive their run."""
