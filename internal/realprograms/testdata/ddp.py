"""Data-parallel training. Rank 0 saves when it is signalled, and every rank loads that."""
import os, signal, time

import torch
import torch.distributed as dist

env = os.environ
state_file, signalled = env["TENURE_CHECKPOINT_DIR"] + "/last.pt", []
signal.signal(signal.SIGUSR1, lambda *_: signalled.append(True))
rank = int(env["TENURE_NODE_RANK"])
dist.init_process_group("gloo", init_method="tcp://" + env["TENURE_LEADER"], rank=rank, world_size=int(env["TENURE_NODES"]))

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer, first = torch.optim.Adam(net.parameters()), 0
if os.path.exists(state_file):
    state = torch.load(state_file)
    net.load_state_dict(state["net"])
    optimizer.load_state_dict(state["optimizer"])
    first = state["step"]
model = torch.nn.parallel.DistributedDataParallel(net)

for step in range(first, 400):
    batch = torch.randn(64, 16, generator=torch.Generator().manual_seed(2 * step + rank))
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(batch), batch.sin().sum(1, keepdim=True)).backward()
    optimizer.step()
    time.sleep(0.05)
    if signalled:
        signalled.clear()
        torch.save({"net": net.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}, state_file + ".new")
        os.replace(state_file + ".new", state_file)

with open(env["TENURE_OUTPUT_DIR"] + "/result", "w") as file:
    print([weights.tolist() for weights in net.parameters()], file=file)
dist.barrier()
dist.destroy_process_group()
