"""Writing a DVC project for a user."""
