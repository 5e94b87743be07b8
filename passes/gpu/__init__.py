"""The passes that map `det` to work-groups, and its buffers to a device's memory."""
