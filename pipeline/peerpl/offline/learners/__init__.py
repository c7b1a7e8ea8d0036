"""What trains a policy from a file. Each learner is one file, and one entry of `config.methods`."""
