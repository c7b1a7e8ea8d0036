"""Regressions that are solved in closed form, and the models of rewards and of steps made of them."""
