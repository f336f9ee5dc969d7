"""Finds the tools of a project that has its own tool loop, and no framework to declare them with."""
