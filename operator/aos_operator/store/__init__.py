"""Where suites, journals and output are kept. They outlive their run."""
