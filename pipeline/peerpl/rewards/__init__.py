"""What happens to a reward on its way to the learner: noise, and the corrections for it."""
