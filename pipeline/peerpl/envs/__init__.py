"""Environment descriptions, and the simulators built from them."""
