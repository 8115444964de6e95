"""The store backend for S3 and compatible servers."""
