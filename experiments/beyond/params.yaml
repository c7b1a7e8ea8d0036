# A folder with a2c-HalfCheetah and a2c-Hopper of DLR-RM/rl-trained-agents (MIT licence): each one's model as
# NAME.zip, and its vecnormalize.pkl as NAME.pkl. Those are pickles, so take them from that repository alone.
zoo: zoo

seeds: [1, 2, 3]  # of the logs
rival_seeds: [1]  # the logs that d3rlpy gets too

locomotion:  # `skip` is added to the seeds, past those of logs that a default was chosen on
  halfcheetah: {env: HalfCheetah-v4, policy: a2c-HalfCheetah, episodes: 150, skip: 10}
  hopper: {env: Hopper-v4, policy: a2c-Hopper, episodes: 530}
  hopper-random: {env: Hopper-v4}  # recorded by ../weak

decisions: [banners, fares]  # tasks of ../truth
rows: 30000

# torch goes first, so that both sides use the same build.
requirements: [torch==2.13.0, d3rlpy==2.8.1, mujoco, imageio, vowpalwabbit]
algorithms: [TD3PlusBC, ReBRAC]
