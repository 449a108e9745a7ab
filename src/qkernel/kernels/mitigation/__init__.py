"""Error mitigation from what a device's user has: its calibration, and measurements."""
