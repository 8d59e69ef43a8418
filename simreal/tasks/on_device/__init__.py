"""Collecting steps on Warp's device, with no transfer or wait in a step."""
