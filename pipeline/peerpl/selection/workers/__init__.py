"""What a comparison's workers run, on this machine or on a cluster."""
