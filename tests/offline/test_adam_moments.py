import torch

from peerpl.offline.adam import LeanAdam


def test_the_moments_of_a_dead_weight_never_become_denormal():
    optimizer = LeanAdam([weight := torch.zeros(1)], lr=1e-3, eps=1e-8)
    for step in range(1000):
        weight.grad = torch.tensor([float(step == 0)])
        optimizer.step()
        moment = optimizer.state_of(weight)["exp_avg"].item()
        assert moment == 0 or moment >= torch.finfo(torch.float32).tiny
    assert moment == 0
