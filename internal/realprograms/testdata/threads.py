"""Hashes in four threads, appends to a file that stays open, and saves nothing."""
import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor


def stretch(n):
    return hashlib.pbkdf2_hmac("sha256", b"%d" % n, b"salt", 400_000).hex()


with open(sys.argv[1], "a") as result, ThreadPoolExecutor(4) as pool:
    for n, digest in enumerate(pool.map(stretch, range(250))):
        print(n, digest, file=result, flush=True)
        print("done", n, flush=True)
