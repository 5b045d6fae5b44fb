"""A module for each value of the input `mode`."""
