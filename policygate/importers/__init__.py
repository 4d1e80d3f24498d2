"""One module a format. Each reads another tool's results and yields attempts."""
