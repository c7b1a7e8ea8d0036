"""One file for each command. A command imports its stage only when it runs."""
