"""LeRobot's datasets of versions 2.0, 2.1 and 3.0, read without the library."""
