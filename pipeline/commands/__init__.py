"""One module per command. Each imports its heavy libraries only when it runs."""
