"""What each process of test_distributed.py runs, under torchrun."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import pumice

pumice.enable()
dist.init_process_group()
rank = dist.get_rank()


def train(seed, rows, wrap):
    torch.manual_seed(0)
    x = torch.randn(8, 4)[rows].to("vulkan")
    torch.manual_seed(seed)
    model = wrap(torch.nn.Linear(4, 4).to("vulkan"))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), x).backward()
        optimizer.step()
    return [parameter.cpu() for parameter in model.parameters()]


# Rank 1 starts from other weights, which the first broadcast must replace.
together = train(rank, slice(4 * rank, 4 * rank + 4), DistributedDataParallel)
torch.testing.assert_close(together, train(0, slice(8), lambda model: model))

own, other = torch.full([2], rank + 1.0, device="vulkan"), torch.zeros(2, device="vulkan")
for work in [dist.isend(own, 1 - rank), dist.irecv(other, 1 - rank)]:
    work.wait()
assert other.tolist() == [2 - rank] * 2

gathered = torch.empty(4, device="vulkan")
dist.all_gather_into_tensor(gathered, own)
assert gathered.tolist() == [1, 1, 2, 2]

dist.barrier()
dist.destroy_process_group()
