"""PeerRL: learning from noisy rewards. Each algorithm is a `Learner` in a file of its own."""
