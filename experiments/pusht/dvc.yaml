# --preset human on people's demonstrations of PushT, from the state and from a camera. Needs the extras pusht and zarr.
stages:
  import:
    cmd: ../run -m peerpl_cli import ${source} --env gym_pusht/PushT-v0 --out out/state.h5
    deps: ["${source}", ../code.txt]
    outs: [out/state.h5]
  render:
    cmd: ../run render.py
    deps: [render.py, out/state.h5, ../code.txt]
    outs: [out/camera.h5]
  measure:
    foreach: [state, camera]
    do:
      cmd: ../run measure.py ${item}
      params: ["${item}"]
      deps: [measure.py, ../summaries.py, "out/${item}.h5", ../code.txt]
      metrics:
        - ${item}.json:
            cache: false
