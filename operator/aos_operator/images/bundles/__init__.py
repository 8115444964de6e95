"""Agent bundles: images that carry one pinned agent, with all that it needs, into any sandbox."""
