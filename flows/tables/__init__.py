"""Tables as people save them: files, their layout, and their numbers."""
