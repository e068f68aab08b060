"""The emulated robot: the firmware, the servos and the kinematics."""
