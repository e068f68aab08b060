"""What the stage scripts share: camera, tracker, window, live loop, driver and file formats."""
