"""What the operator sees and presses: the window, drawing, keys and video."""
