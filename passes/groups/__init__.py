"""Work-groups: the choice of group copies, and launches as loops for a processor."""
