# Each seed practises from the policy that ../beyond selected on the log of that seed.
logs: {hopper: Hopper-v4, halfcheetah: HalfCheetah-v4}
seeds: [1, 2, 3]
sac_seeds: [1]
steps: 30000
episodes: 30  # which score a policy, from starts that chose nothing

# From scratch, where 30% of the rewards are reported as another of 17 levels.
noisy: {env: Pendulum-v1, steps: 5000, noise: 0.3, levels: [-16, 0], bins: 17}
rewards: ["true", noisy, surrogate, peer]
