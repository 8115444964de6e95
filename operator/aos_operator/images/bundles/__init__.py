"""Agent bundles: images that hold one version of an agent and its runtime, to be mounted into any sandbox."""
