import torch

from tasks.train.muon import Muon


def test_narrow_parameters_take_the_steps_of_torchs_adamw_and_one_with_no_gradient_stays():
    ours, theirs = ([torch.nn.Parameter(torch.ones(3, 4)) for _ in range(2)] for _ in range(2))
    for [used, _], optimizer in ((ours, Muon(ours, 0.1)), (theirs, torch.optim.AdamW(theirs, weight_decay=0.1))):
        for step in range(5):
            used.grad = torch.randn(3, 4, generator=torch.Generator().manual_seed(step))
            optimizer.param_groups[0]["lr"] = 0.01 * step
            optimizer.step()
    torch.testing.assert_close(ours, theirs)
