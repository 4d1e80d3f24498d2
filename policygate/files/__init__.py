"""Reading and writing files, with line numbers, limits and diagnostics."""
