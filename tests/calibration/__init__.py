"""Simulate every interval, p-value and verdict. `python -m calibration MODULE` writes the tables."""
