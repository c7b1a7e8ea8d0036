biases: [0.3, 0.55]  # the chance that the teacher pushes right, whatever it meant to do
seeds: 5
rounds: 2
labels: 2000  # in the first demonstrations, and in each round
xi: 1
steps: 800
episodes: 50
