import json
import pickle

import peerpl
from builders import QUIET


def test_a_result_is_its_json_and_has_typed_attributes(demos, tmp_path):
    imported = peerpl.import_demos(demos, tmp_path / "copy.h5", runtime=QUIET)
    audited = peerpl.audit(demos, peerpl.AuditConfig(steps=2, folds=2), runtime=QUIET)
    assert imported.env_spec.action_space.n == imported["env_spec"]["action_space"]["n"] == 2
    assert audited.audit.lengths.mean == audited["audit"]["lengths"]["mean"] == imported.steps / 10
    assert audited == {**peerpl.inspect(demos), "audit": audited["audit"]} == json.loads(json.dumps(audited))
    copy = pickle.loads(pickle.dumps(imported))
    assert (copy, copy.steps) == (imported, imported["steps"])
