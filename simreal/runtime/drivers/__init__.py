"""One file for each kind of bus. A driver speaks in SI units, with the device's own zeros and directions."""
