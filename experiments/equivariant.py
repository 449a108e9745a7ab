"""What `qke equivariant` measures, through the library, with one channel of our own added."""

import numpy as np

from qkernel.equivariant import Brickwork


def warm_relaxation(gamma):
    """Decay at rate γ, and excitation at a tenth of that."""
    down, up = gamma, gamma / 10
    stay = np.diag(np.sqrt([1 - up, 1 - down]))
    return [stay, [[0, np.sqrt(down)], [0, 0]], [[0, 0], [np.sqrt(up), 0]]]


depth, gamma = 4, 0.002
channels = {"dephase": "dephase", "corr_dephase": "corr_dephase", "warm": warm_relaxation}
for n_qubits in (8, 100):
    rng = np.random.default_rng(42)
    model = Brickwork(rng.uniform(-0.5, 0.5, (depth, n_qubits)))
    theta = rng.uniform(-0.05, 0.05, (50, depth, n_qubits))
    position = model.active_position(theta)
    for name, channel in channels.items():
        measured = model.degradation(theta, position, channel, gamma).value
        visible = model.visible_rate(theta, position, channel)
        print(
            f"{n_qubits} qubits, {name}: lambda_coh {model.coherence_rate(channel):.2f}, "
            f"lambda_vis {visible:.2f}, D_M {measured:.6f}, "
            f"predicted {2 * gamma * depth * visible:.6f}"
        )
