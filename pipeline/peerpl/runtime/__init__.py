"""What every long run needs: safe files, resume state, progress, devices and seeds."""
