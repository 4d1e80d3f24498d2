"""Keys, envelopes, the chain of decisions, and git."""
