from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close

from qkernel import AdjustedNoise, CovariantMap, FidelityKernel, make_cosets

LINE = CovariantMap([(0, 1), (1, 2), (2, 3)])
FLAGS = "--feature-map covariant --graph 0-1,1-2,2-3"


@pytest.fixture
def X(qke):
    X, y = make_cosets(LINE, 40, random_state=0)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv("cosets.csv", index=False)
    return X


def test_a_covariant_kernel_with_bit_flips(qke, X):
    run = qke(f"kernel cosets.csv --drop label -o K.npy {FLAGS} --noise brisbane --bit-flips 1")
    assert "up to 1 one(s)" in run.out
    assert_close(np.load("K.npy"), FidelityKernel(LINE, noise="brisbane", bit_flips=1)(X))


def test_a_compared_model_keeps_its_graph_flips_and_adjusted_noise(qke, X):
    AdjustedNoise("brisbane", idle_relaxation=True).to_json("noise.json")
    flags = f"{FLAGS} --noise noise.json --bit-flips 1 --folds 2"
    run = qke(f"compare cosets.csv --target label {flags}")
    assert run.status == 0, run.err
    stored = pd.read_json(Path("results/compare/model.json"), typ="series")
    assert (stored["bit_flips"], stored["noise"]["idle_relaxation"]) == (1, True)
    assert qke("predict results cosets.csv -o out.csv").status == 0
    assert (pd.read_csv("out.csv")["prediction"] == np.arange(40) % 2).all()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--feature-map covariant", "needs --graph"),
        ("--graph fake_fez", "--graph does not apply"),
        ("--kernel projected --bit-flips 1", "--bit-flips applies to the fidelity kernel"),
    ],
)
def test_mistakes(qke, X, flags, cause):
    qke(f"kernel cosets.csv --drop label -o K.npy {flags}").assert_mistake(cause)
