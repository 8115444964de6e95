"""The APIs that the scripted model speaks. Each module reads a request, and writes a reply or an error."""
