"""Trains a classifier as one would under Slurm. Usage: train.py STATE RESULT [periodic|exit]"""
import os
import pickle
import signal
import sys

from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

state, result = sys.argv[1:3]
asked = []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(1))
signal.signal(signal.SIGTERM, lambda *_: asked.append(1))

images, labels = load_digits(return_X_y=True)
epoch, model = 0, MLPClassifier((256, 256), random_state=1)
if os.path.exists(state):
    with open(state, "rb") as file:
        epoch, model = pickle.load(file)
while epoch < 300:
    model.partial_fit(images / 16, labels, classes=range(10))
    epoch += 1
    if asked or ("periodic" in sys.argv and epoch % 5 == 0):
        with open(state, "wb") as file:
            pickle.dump((epoch, model), file)
        if asked and "exit" in sys.argv:
            sys.exit(0)
        asked.clear()
with open(result, "wb") as file:
    for layer in model.coefs_:
        file.write(layer.tobytes())
