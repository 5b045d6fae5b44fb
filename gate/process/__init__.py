"""Starting the user's processes, and talking to a worker."""
