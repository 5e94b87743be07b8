"""Launches PTO kernels, alone or as a graph, and models their time."""
