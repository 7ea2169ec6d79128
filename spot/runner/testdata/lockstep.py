"""Nodes that move in step, and fail if they ever find themselves at different ones.

Usage: lockstep.py WHO WHEN. WHO saves is "leader" or "all". WHEN is "request",
"often" or "exit", which saves on SIGTERM and leaves.
"""
import json, os, signal, socket, sys, time

who, when = sys.argv[1:]
env = os.environ
rank, nodes, steps = int(env["TENURE_NODE_RANK"]), int(env["TENURE_NODES"]), int(env["STEPS"])
host, port = env["TENURE_LEADER"].rsplit(":", 1)
state_file, request = env["TENURE_CHECKPOINT_DIR"] + "/state", env["TENURE_CHECKPOINT_REQUEST"]
signalled = []
if when == "exit":
    signal.signal(signal.SIGTERM, lambda *_: signalled.append(True))

if rank == 0:
    server = socket.create_server((host, int(port)))
    links = [server.accept()[0] for _ in range(nodes - 1)]
else:
    links = []
    while not links:
        try:
            links = [socket.create_connection((host, int(port)))]
        except ConnectionRefusedError:
            time.sleep(0.01)
peers = [link.makefile("rw", buffering=1) for link in links]


def all_gather(value):
    if rank > 0:
        print(json.dumps(value), file=peers[0], flush=True)
        return json.loads(peers[0].readline())
    values = [value] + [json.loads(peer.readline()) for peer in peers]
    for peer in peers:
        print(json.dumps(values), file=peer, flush=True)
    return values


def save():
    if who == "all" or rank == 0:
        with open(state_file + ".new", "w") as file:
            json.dump([step, total, rank], file)
        os.replace(state_file + ".new", state_file)


step, total, owner = json.load(open(state_file)) if os.path.exists(state_file) else (0, 0, None)
assert owner in (None, rank if who == "all" else 0), "another node's checkpoint"
while step < steps:
    time.sleep(float(env.get("PAUSE", 0.03)))
    values = all_gather([step, rank * step, bool(signalled)])
    if any(value[0] != step for value in values):
        open(env["ALARM"], "w").write(str(values))
        sys.exit("out of step")
    step, total = step + 1, (3 * total + sum(value[1] for value in values)) % 1000003
    if when == "request" and os.path.exists(request):
        save()
        os.remove(request)
    elif when == "often" and step % 15 == 0:
        save()
    elif any(value[2] for value in values):
        save()
        sys.exit(0)

for name, text in (f"rank-{rank}", total), ("same", total), ("differs", rank):
    with open(env["TENURE_OUTPUT_DIR"] + "/" + name, "w") as file:
        file.write(str(text))
