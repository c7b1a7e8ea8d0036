import copy

import torch

from peerpl.offline.adam import LeanAdam


def test_same_numbers_as_torchs_adam():
    ours = torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
    ours.unused = torch.nn.Parameter(torch.ones(2))
    theirs = copy.deepcopy(ours)
    optimizers = (
        LeanAdam(ours.parameters(), 0.01, 1e-5),
        torch.optim.Adam(theirs.parameters(), 0.01, eps=1e-5),
    )
    for step, inputs in enumerate(torch.randn(10, 2, 3, 5, 5)):
        for network, optimizer in zip((ours, theirs), optimizers, strict=True):
            optimizer.param_groups[0]["lr"] = 0.01 / (step + 1)
            optimizer.zero_grad()
            network(inputs).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
