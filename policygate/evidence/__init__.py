"""Evidence bundles: their models, and how they are found, read, matched and written."""
