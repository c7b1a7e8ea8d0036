# Experiments depend on this list of checksums, not on the source folders. Those lie outside this DVC project,
# where .dvcignore does not reach, so new byte code would count as a change and restart hours of work.
stages:
  code:
    cmd: find ../pipeline ../cli ../serving/peerpl_serve -name '*.py' -exec cksum {} + | LC_ALL=C sort > code.txt
    always_changed: true
    outs:
      - code.txt:
          cache: false
