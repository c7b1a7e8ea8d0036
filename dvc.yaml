# Weak expert -> demonstrations -> clones -> report. The settings are in params.yaml.
# Each stage lists exactly the modules that it imports; tests/test_dvc_deps.py keeps the lists true.
stages:
  expert:
    cmd: >-
      cli/stage train-expert --env "${env}" --config params.yaml --section expert
      --out data/expert/policy.safetensors --log data/expert/curve.csv
    params: [env, expert]
    outs:
      - data/expert/policy.safetensors
      - data/expert/curve.csv
    deps:
      - cli/stage
      - cli/peerpl_cli/main.py
      - cli/peerpl_cli/options.py
      - cli/peerpl_cli/commands/train_expert.py
      - pipeline/peerpl/compat.py
      - pipeline/peerpl/config/base.py
      - pipeline/peerpl/config/ppo.py
      - pipeline/peerpl/config/runtime.py
      - pipeline/peerpl/config/yaml_files.py
      - pipeline/peerpl/demos/batch.py
      - pipeline/peerpl/demos/summary.py
      - pipeline/peerpl/envs/actions.py
      - pipeline/peerpl/envs/atari.py
      - pipeline/peerpl/envs/gym.py
      - pipeline/peerpl/envs/gym_spaces.py
      - pipeline/peerpl/envs/random_mdp.py
      - pipeline/peerpl/envs/registry.py
      - pipeline/peerpl/envs/sb3_spaces.py
      - pipeline/peerpl/envs/simulator.py
      - pipeline/peerpl/envs/spaces.py
      - pipeline/peerpl/envs/spec.py
      - pipeline/peerpl/envs/user_modules.py
      - pipeline/peerpl/envs/vector.py
      - pipeline/peerpl/envs/views.py
      - pipeline/peerpl/errors.py
      - pipeline/peerpl/learners/adam.py
      - pipeline/peerpl/learners/expert.py
      - pipeline/peerpl/learners/ppo.py
      - pipeline/peerpl/learners/snapshot.py
      - pipeline/peerpl/objectives/exploration.py
      - pipeline/peerpl/objectives/sampling.py
      - pipeline/peerpl/policies/checkpoint.py
      - pipeline/peerpl/policies/header.py
      - pipeline/peerpl/policies/heads.py
      - pipeline/peerpl/policies/networks.py
      - pipeline/peerpl/runtime/compute.py
      - pipeline/peerpl/runtime/files.py
      - pipeline/peerpl/runtime/fingerprint.py
      - pipeline/peerpl/runtime/formats.py
      - pipeline/peerpl/runtime/progress.py
      - pipeline/peerpl/runtime/resume.py
      - pipeline/peerpl/runtime/seeds.py
      - pipeline/peerpl/version.py

  score-expert:
    cmd: >-
      cli/stage evaluate data/expert/policy.safetensors --config params.yaml --section clone.evaluate
      --out data/expert/scores.json
    params: [clone.evaluate]
    outs:
      - data/expert/scores.json
    deps:
      - data/expert/policy.safetensors
      - cli/stage
      - cli/peerpl_cli/main.py
      - cli/peerpl_cli/options.py
      - cli/peerpl_cli/commands/evaluate.py
      - pipeline/peerpl/compat.py
      - pipeline/peerpl/config/base.py
      - pipeline/peerpl/config/evaluate.py
      - pipeline/peerpl/config/play.py
      - pipeline/peerpl/config/runtime.py
      - pipeline/peerpl/config/yaml_files.py
      - pipeline/peerpl/demos/episode.py
      - pipeline/peerpl/demos/summary.py
      - pipeline/peerpl/envs/actions.py
      - pipeline/peerpl/envs/atari.py
      - pipeline/peerpl/envs/gym.py
      - pipeline/peerpl/envs/gym_spaces.py
      - pipeline/peerpl/envs/random_mdp.py
      - pipeline/peerpl/envs/registry.py
      - pipeline/peerpl/envs/sb3_spaces.py
      - pipeline/peerpl/envs/simulator.py
      - pipeline/peerpl/envs/spaces.py
      - pipeline/peerpl/envs/spec.py
      - pipeline/peerpl/envs/user_modules.py
      - pipeline/peerpl/envs/views.py
      - pipeline/peerpl/errors.py
      - pipeline/peerpl/evaluation/evaluate.py
      - pipeline/peerpl/evaluation/players.py
      - pipeline/peerpl/evaluation/rollouts.py
      - pipeline/peerpl/evaluation/scores.py
      - pipeline/peerpl/evaluation/statistics.py
      - pipeline/peerpl/evaluation/video.py
      - pipeline/peerpl/objectives/exploration.py
      - pipeline/peerpl/objectives/sampling.py
      - pipeline/peerpl/policies/actor.py
      - pipeline/peerpl/policies/checkpoint.py
      - pipeline/peerpl/policies/header.py
      - pipeline/peerpl/policies/heads.py
      - pipeline/peerpl/policies/networks.py
      - pipeline/peerpl/policies/sb3_network.py
      - pipeline/peerpl/policies/sb3_zip.py
      - pipeline/peerpl/policies/vecnormalize.py
      - pipeline/peerpl/runtime/compute.py
      - pipeline/peerpl/runtime/files.py
      - pipeline/peerpl/runtime/fingerprint.py
      - pipeline/peerpl/runtime/formats.py
      - pipeline/peerpl/runtime/progress.py
      - pipeline/peerpl/runtime/seeds.py
      - pipeline/peerpl/version.py

  record:
    foreach: ${demonstrators}
    do:
      cmd: >-
        cli/stage record data/expert/policy.safetensors --config params.yaml
        --section "demonstrators.${key}" --out "data/demos/${key}.h5"
      params:
        - demonstrators.${key}
      outs:
        - data/demos/${key}.h5
      deps:
        - data/expert/policy.safetensors
        - cli/stage
        - cli/peerpl_cli/main.py
        - cli/peerpl_cli/options.py
        - cli/peerpl_cli/commands/record.py
        - pipeline/peerpl/compat.py
        - pipeline/peerpl/config/base.py
        - pipeline/peerpl/config/play.py
        - pipeline/peerpl/config/record.py
        - pipeline/peerpl/config/runtime.py
        - pipeline/peerpl/config/yaml_files.py
        - pipeline/peerpl/demos/episode.py
        - pipeline/peerpl/demos/layout.py
        - pipeline/peerpl/demos/summary.py
        - pipeline/peerpl/demos/writer.py
        - pipeline/peerpl/envs/actions.py
        - pipeline/peerpl/envs/atari.py
        - pipeline/peerpl/envs/gym.py
        - pipeline/peerpl/envs/gym_spaces.py
        - pipeline/peerpl/envs/random_mdp.py
        - pipeline/peerpl/envs/registry.py
        - pipeline/peerpl/envs/sb3_spaces.py
        - pipeline/peerpl/envs/simulator.py
        - pipeline/peerpl/envs/spaces.py
        - pipeline/peerpl/envs/spec.py
        - pipeline/peerpl/envs/user_modules.py
        - pipeline/peerpl/envs/views.py
        - pipeline/peerpl/errors.py
        - pipeline/peerpl/evaluation/players.py
        - pipeline/peerpl/evaluation/record.py
        - pipeline/peerpl/evaluation/rollouts.py
        - pipeline/peerpl/objectives/action_noise.py
        - pipeline/peerpl/objectives/confusion.py
        - pipeline/peerpl/objectives/exploration.py
        - pipeline/peerpl/objectives/sampling.py
        - pipeline/peerpl/policies/actor.py
        - pipeline/peerpl/policies/checkpoint.py
        - pipeline/peerpl/policies/header.py
        - pipeline/peerpl/policies/heads.py
        - pipeline/peerpl/policies/networks.py
        - pipeline/peerpl/policies/sb3_network.py
        - pipeline/peerpl/policies/sb3_zip.py
        - pipeline/peerpl/policies/vecnormalize.py
        - pipeline/peerpl/runtime/compute.py
        - pipeline/peerpl/runtime/files.py
        - pipeline/peerpl/runtime/fingerprint.py
        - pipeline/peerpl/runtime/formats.py
        - pipeline/peerpl/runtime/progress.py
        - pipeline/peerpl/runtime/resume.py
        - pipeline/peerpl/runtime/seeds.py
        - pipeline/peerpl/version.py

  clone:
    foreach: ${demonstrators}
    do:
      cmd: >-
        cli/stage study params.yaml --section clone --input "data/demos/${key}.h5"
        --out "data/clones/${key}"
      params: [clone]
      outs:
        # Kept between runs: the study itself knows which of its runs still hold.
        - data/clones/${key}:
            persist: true
      deps:
        - data/demos/${key}.h5
        - cli/stage
        - cli/peerpl_cli/main.py
        - cli/peerpl_cli/options.py
        - cli/peerpl_cli/commands/study.py
        - pipeline/peerpl/compat.py
        - pipeline/peerpl/config/base.py
        - pipeline/peerpl/config/bc.py
        - pipeline/peerpl/config/compare.py
        - pipeline/peerpl/config/cotrain.py
        - pipeline/peerpl/config/evaluate.py
        - pipeline/peerpl/config/play.py
        - pipeline/peerpl/config/ppo.py
        - pipeline/peerpl/config/record.py
        - pipeline/peerpl/config/rl.py
        - pipeline/peerpl/config/runtime.py
        - pipeline/peerpl/config/study.py
        - pipeline/peerpl/config/yaml_files.py
        - pipeline/peerpl/demos/batch.py
        - pipeline/peerpl/demos/batches.py
        - pipeline/peerpl/demos/corpus.py
        - pipeline/peerpl/demos/episode.py
        - pipeline/peerpl/demos/layout.py
        - pipeline/peerpl/demos/moments.py
        - pipeline/peerpl/demos/reader.py
        - pipeline/peerpl/demos/rows.py
        - pipeline/peerpl/demos/transitions.py
        - pipeline/peerpl/demos/summary.py
        - pipeline/peerpl/envs/actions.py
        - pipeline/peerpl/envs/atari.py
        - pipeline/peerpl/envs/gym.py
        - pipeline/peerpl/envs/gym_spaces.py
        - pipeline/peerpl/envs/random_mdp.py
        - pipeline/peerpl/envs/registry.py
        - pipeline/peerpl/envs/sb3_spaces.py
        - pipeline/peerpl/envs/simulator.py
        - pipeline/peerpl/envs/spaces.py
        - pipeline/peerpl/envs/spec.py
        - pipeline/peerpl/envs/user_modules.py
        - pipeline/peerpl/envs/vector.py
        - pipeline/peerpl/envs/views.py
        - pipeline/peerpl/errors.py
        - pipeline/peerpl/evaluation/evaluate.py
        - pipeline/peerpl/evaluation/players.py
        - pipeline/peerpl/evaluation/rollouts.py
        - pipeline/peerpl/evaluation/scores.py
        - pipeline/peerpl/evaluation/statistics.py
        - pipeline/peerpl/evaluation/video.py
        - pipeline/peerpl/learners/adam.py
        - pipeline/peerpl/learners/cloning.py
        - pipeline/peerpl/learners/peer_bc.py
        - pipeline/peerpl/learners/snapshot.py
        - pipeline/peerpl/learners/sqil.py
        - pipeline/peerpl/learners/train_bc.py
        - pipeline/peerpl/objectives/action_noise.py
        - pipeline/peerpl/objectives/confusion.py
        - pipeline/peerpl/objectives/exploration.py
        - pipeline/peerpl/objectives/peer_loss.py
        - pipeline/peerpl/objectives/reward_noise.py
        - pipeline/peerpl/objectives/sampling.py
        - pipeline/peerpl/objectives/schedules.py
        - pipeline/peerpl/policies/actor.py
        - pipeline/peerpl/policies/checkpoint.py
        - pipeline/peerpl/policies/header.py
        - pipeline/peerpl/policies/heads.py
        - pipeline/peerpl/policies/init.py
        - pipeline/peerpl/policies/networks.py
        - pipeline/peerpl/policies/sb3_network.py
        - pipeline/peerpl/policies/sb3_zip.py
        - pipeline/peerpl/policies/vecnormalize.py
        - pipeline/peerpl/runtime
        - pipeline/peerpl/studies/cluster
        - pipeline/peerpl/studies/grid.py
        - pipeline/peerpl/studies/index.py
        - pipeline/peerpl/studies/jobs.py
        - pipeline/peerpl/studies/pool.py
        - pipeline/peerpl/studies/preflight.py
        - pipeline/peerpl/studies/runner.py
        - pipeline/peerpl/studies/runs.py
        - pipeline/peerpl/studies/stages.py
        - pipeline/peerpl/studies/study.py
        - pipeline/peerpl/version.py

  peerrl:
    cmd: cli/stage study params.yaml --section peerrl --input data/demos/undertrained.h5 --out data/peerrl
    params: [peerrl]
    outs:
      - data/peerrl:
          persist: true
    deps:
      - data/demos/undertrained.h5
      - cli/stage
      - cli/peerpl_cli/main.py
      - cli/peerpl_cli/options.py
      - cli/peerpl_cli/commands/study.py
      - pipeline/peerpl/compat.py
      - pipeline/peerpl/config/base.py
      - pipeline/peerpl/config/bc.py
      - pipeline/peerpl/config/compare.py
      - pipeline/peerpl/config/cotrain.py
      - pipeline/peerpl/config/evaluate.py
      - pipeline/peerpl/config/play.py
      - pipeline/peerpl/config/ppo.py
      - pipeline/peerpl/config/record.py
      - pipeline/peerpl/config/rl.py
      - pipeline/peerpl/config/runtime.py
      - pipeline/peerpl/config/study.py
      - pipeline/peerpl/config/yaml_files.py
      - pipeline/peerpl/demos/batch.py
      - pipeline/peerpl/demos/episode.py
      - pipeline/peerpl/demos/layout.py
      - pipeline/peerpl/demos/reader.py
      - pipeline/peerpl/demos/rows.py
      - pipeline/peerpl/demos/summary.py
      - pipeline/peerpl/demos/transitions.py
      - pipeline/peerpl/envs
      - pipeline/peerpl/errors.py
      - pipeline/peerpl/evaluation/evaluate.py
      - pipeline/peerpl/evaluation/players.py
      - pipeline/peerpl/evaluation/rollouts.py
      - pipeline/peerpl/evaluation/scores.py
      - pipeline/peerpl/evaluation/statistics.py
      - pipeline/peerpl/evaluation/video.py
      - pipeline/peerpl/learners/adam.py
      - pipeline/peerpl/learners/ppo.py
      - pipeline/peerpl/learners/rl
      - pipeline/peerpl/learners/snapshot.py
      - pipeline/peerpl/objectives/action_noise.py
      - pipeline/peerpl/objectives/confusion.py
      - pipeline/peerpl/objectives/exploration.py
      - pipeline/peerpl/objectives/reward_noise.py
      - pipeline/peerpl/objectives/rewards.py
      - pipeline/peerpl/objectives/rl_losses.py
      - pipeline/peerpl/objectives/sampling.py
      - pipeline/peerpl/objectives/schedules.py
      - pipeline/peerpl/policies/actor.py
      - pipeline/peerpl/policies/checkpoint.py
      - pipeline/peerpl/policies/header.py
      - pipeline/peerpl/policies/heads.py
      - pipeline/peerpl/policies/init.py
      - pipeline/peerpl/policies/networks.py
      - pipeline/peerpl/policies/q_policies.py
      - pipeline/peerpl/policies/sb3_network.py
      - pipeline/peerpl/policies/sb3_zip.py
      - pipeline/peerpl/policies/vecnormalize.py
      - pipeline/peerpl/rewards/channel.py
      - pipeline/peerpl/rewards/levels.py
      - pipeline/peerpl/rewards/peer_pool.py
      - pipeline/peerpl/rewards/votes.py
      - pipeline/peerpl/runtime
      - pipeline/peerpl/studies/cluster
      - pipeline/peerpl/studies/grid.py
      - pipeline/peerpl/studies/index.py
      - pipeline/peerpl/studies/jobs.py
      - pipeline/peerpl/studies/pool.py
      - pipeline/peerpl/studies/preflight.py
      - pipeline/peerpl/studies/runner.py
      - pipeline/peerpl/studies/runs.py
      - pipeline/peerpl/studies/stages.py
      - pipeline/peerpl/studies/study.py
      - pipeline/peerpl/version.py

  cotrain:
    cmd: cli/stage study params.yaml --section cotrain --input data/demos/undertrained.h5 --out data/cotrain
    params: [cotrain]
    outs:
      - data/cotrain:
          persist: true
    deps:
      - data/demos/undertrained.h5
      - cli/stage
      - cli/peerpl_cli/main.py
      - cli/peerpl_cli/options.py
      - cli/peerpl_cli/commands/study.py
      - pipeline/peerpl/compat.py
      - pipeline/peerpl/config/base.py
      - pipeline/peerpl/config/bc.py
      - pipeline/peerpl/config/compare.py
      - pipeline/peerpl/config/cotrain.py
      - pipeline/peerpl/config/evaluate.py
      - pipeline/peerpl/config/play.py
      - pipeline/peerpl/config/ppo.py
      - pipeline/peerpl/config/record.py
      - pipeline/peerpl/config/rl.py
      - pipeline/peerpl/config/runtime.py
      - pipeline/peerpl/config/study.py
      - pipeline/peerpl/config/yaml_files.py
      - pipeline/peerpl/demos/batch.py
      - pipeline/peerpl/demos/batches.py
      - pipeline/peerpl/demos/corpus.py
      - pipeline/peerpl/demos/episode.py
      - pipeline/peerpl/demos/layout.py
      - pipeline/peerpl/demos/moments.py
      - pipeline/peerpl/demos/reader.py
      - pipeline/peerpl/demos/rows.py
      - pipeline/peerpl/demos/summary.py
      - pipeline/peerpl/envs/actions.py
      - pipeline/peerpl/envs/atari.py
      - pipeline/peerpl/envs/gym.py
      - pipeline/peerpl/envs/gym_spaces.py
      - pipeline/peerpl/envs/random_mdp.py
      - pipeline/peerpl/envs/registry.py
      - pipeline/peerpl/envs/sb3_spaces.py
      - pipeline/peerpl/envs/simulator.py
      - pipeline/peerpl/envs/spaces.py
      - pipeline/peerpl/envs/spec.py
      - pipeline/peerpl/envs/user_modules.py
      - pipeline/peerpl/envs/vector.py
      - pipeline/peerpl/envs/views.py
      - pipeline/peerpl/errors.py
      - pipeline/peerpl/evaluation/evaluate.py
      - pipeline/peerpl/evaluation/players.py
      - pipeline/peerpl/evaluation/rollouts.py
      - pipeline/peerpl/evaluation/scores.py
      - pipeline/peerpl/evaluation/statistics.py
      - pipeline/peerpl/evaluation/video.py
      - pipeline/peerpl/learners/adam.py
      - pipeline/peerpl/learners/cloning.py
      - pipeline/peerpl/learners/cotrain.py
      - pipeline/peerpl/learners/exchange.py
      - pipeline/peerpl/learners/peer_bc.py
      - pipeline/peerpl/learners/ppo.py
      - pipeline/peerpl/learners/snapshot.py
      - pipeline/peerpl/objectives/action_noise.py
      - pipeline/peerpl/objectives/confusion.py
      - pipeline/peerpl/objectives/exploration.py
      - pipeline/peerpl/objectives/peer_loss.py
      - pipeline/peerpl/objectives/reward_noise.py
      - pipeline/peerpl/objectives/sampling.py
      - pipeline/peerpl/objectives/schedules.py
      - pipeline/peerpl/policies/actor.py
      - pipeline/peerpl/policies/checkpoint.py
      - pipeline/peerpl/policies/header.py
      - pipeline/peerpl/policies/heads.py
      - pipeline/peerpl/policies/init.py
      - pipeline/peerpl/policies/networks.py
      - pipeline/peerpl/policies/sb3_network.py
      - pipeline/peerpl/policies/sb3_zip.py
      - pipeline/peerpl/policies/vecnormalize.py
      - pipeline/peerpl/runtime
      - pipeline/peerpl/studies/cluster
      - pipeline/peerpl/studies/grid.py
      - pipeline/peerpl/studies/index.py
      - pipeline/peerpl/studies/jobs.py
      - pipeline/peerpl/studies/pool.py
      - pipeline/peerpl/studies/preflight.py
      - pipeline/peerpl/studies/runner.py
      - pipeline/peerpl/studies/runs.py
      - pipeline/peerpl/studies/stages.py
      - pipeline/peerpl/studies/study.py
      - pipeline/peerpl/version.py

  report:
    cmd: >-
      cli/stage report data/expert/policy.safetensors data/expert/scores.json data/demos data/clones
      data/peerrl data/cotrain --out data/report/report.html
      --metrics data/report/metrics.json --records data/report/returns.json --quiet
    outs:
      - data/report/report.html
      - data/report/metrics.json
      - data/report/returns.json
    deps:
      - data/expert/policy.safetensors
      - data/expert/scores.json
      - data/demos
      - data/clones
      - data/peerrl
      - data/cotrain
      - cli/stage
      - cli/peerpl_cli/main.py
      - cli/peerpl_cli/options.py
      - cli/peerpl_cli/commands/report.py
      - pipeline/peerpl/config/base.py
      - pipeline/peerpl/config/ppo.py
      - pipeline/peerpl/config/rl.py
      - pipeline/peerpl/config/runtime.py
      - pipeline/peerpl/config/yaml_files.py
      - pipeline/peerpl/demos/episode.py
      - pipeline/peerpl/demos/layout.py
      - pipeline/peerpl/demos/reader.py
      - pipeline/peerpl/demos/rows.py
      - pipeline/peerpl/demos/summary.py
      - pipeline/peerpl/envs/actions.py
      - pipeline/peerpl/envs/spaces.py
      - pipeline/peerpl/envs/spec.py
      - pipeline/peerpl/envs/views.py
      - pipeline/peerpl/errors.py
      - pipeline/peerpl/evaluation/scores.py
      - pipeline/peerpl/evaluation/statistics.py
      - pipeline/peerpl/objectives/confusion.py
      - pipeline/peerpl/objectives/exploration.py
      - pipeline/peerpl/objectives/reward_noise.py
      - pipeline/peerpl/objectives/schedules.py
      - pipeline/peerpl/policies/header.py
      - pipeline/peerpl/reports/collect.py
      - pipeline/peerpl/reports/figures.py
      - pipeline/peerpl/reports/frame.html
      - pipeline/peerpl/reports/page.html
      - pipeline/peerpl/reports/page.py
      - pipeline/peerpl/reports/plots.py
      - pipeline/peerpl/reports/report.py
      - pipeline/peerpl/reports/rows.py
      - pipeline/peerpl/reports/sections.py
      - pipeline/peerpl/reports/tables.py
      - pipeline/peerpl/reports/templates.py
      - pipeline/peerpl/runtime/files.py
      - pipeline/peerpl/runtime/formats.py
      - pipeline/peerpl/studies/index.py
      - pipeline/peerpl/version.py

metrics:
  - data/report/metrics.json

plots:
  - Return against xi:
      template: .dvc/plots/return_against_xi.json
      x: xi
      y:
        data/report/returns.json: return
  - Expert's training return:
      x: step
      y:
        data/expert/curve.csv: return
  - Expert's entropy:
      x: step
      y:
        data/expert/curve.csv: entropy
