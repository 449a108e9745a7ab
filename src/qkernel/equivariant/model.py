"""The circuit, and everything that can be asked of it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qkernel.checks import check_choice, check_count
from qkernel.equivariant import estimates
from qkernel.equivariant.channels import Channel, generator, noise_layer, slope_at_zero
from qkernel.equivariant.coherence import PROBE_GAMMA, coherence_rates, zero_if_rounding
from qkernel.equivariant.engines import Engines, in_batches
from qkernel.equivariant.estimates import Estimate
from qkernel.equivariant.layout import Layout, Position
from qkernel.errors import InputError

MOST_QUBITS = 10_000
MOST_LAYERS = 200


class Brickwork:
    """A brickwork circuit that conserves charge, the number of qubits in |1⟩.

    Layer ℓ applies exp(−iθ[ℓ, q] Z / 2) to each qubit q, then exp(−iβ[ℓ, j](XX + YY)) to qubits
    j and j + 1 for every j ≡ ℓ mod 2, then the channel. The readout is Tr[P Z₀ ρ], where P
    projects on the input's charge.

    `hopping` is β, of shape (depth, qubits). `topology` is "ring" or "open". `input_state` is
    "localised", with the first `charge` qubits filled, or "delocalised", the equal superposition
    of all states of that charge.

    The methods take `theta` of shape (draws, depth, qubits), a `position` (layer, qubit) and a
    `Channel` with its rate `gamma` per layer. `x` holds data angles, (qubits,) or (draws, qubits),
    which are encoded as Z rotations of the input; a localised input does not feel them.

    >>> rng = np.random.default_rng(0)
    >>> model = Brickwork(rng.uniform(-0.5, 0.5, (3, 100)))
    >>> theta = rng.uniform(-0.05, 0.05, (50, 3, 100))
    >>> model.gradient(theta, (1, 0), "depol", 0.001).shape
    (50,)
    >>> round(model.visible_rate(theta, (1, 0), "dephase"), 4)
    2.6667
    """

    def __init__(
        self,
        hopping: ArrayLike,
        charge: int = 1,
        topology: str = "ring",
        input_state: str = "localised",
    ) -> None:
        angles = _angles("hopping", hopping).copy()
        angles.flags.writeable = False  # the engines keep what they derive from it
        if angles.ndim != 2:
            raise InputError(f"hopping must have shape (depth, qubits), got {angles.shape}")
        depth = check_count("the depth", len(angles), 1, MOST_LAYERS)
        n_qubits = check_count("the number of qubits", angles.shape[1], 2, MOST_QUBITS)
        ring = check_choice("topology", topology, ("ring", "open")) == "ring"
        if ring and n_qubits % 2:
            raise InputError(
                f"a ring needs an even number of qubits, got {n_qubits}; add or remove one, or "
                "use the open topology"
            )
        charge = check_count(f"the charge on {n_qubits} qubits", charge, 1, n_qubits - 1)
        check_choice("input_state", input_state, ("localised", "delocalised"))
        self._layout = Layout(n_qubits, depth, charge, ring, input_state == "localised")
        self._engines = Engines(self._layout, angles)

    @property
    def hopping(self) -> np.ndarray:
        return self._engines.hopping

    @property
    def depth(self) -> int:
        return self._layout.depth

    @property
    def n_qubits(self) -> int:
        return self._layout.n_qubits

    @property
    def charge(self) -> int:
        return self._layout.charge

    @property
    def topology(self) -> str:
        return "ring" if self._layout.ring else "open"

    @property
    def input_state(self) -> str:
        return "localised" if self._layout.localised else "delocalised"

    def __repr__(self) -> str:
        return (
            f"Brickwork(<{self.depth} × {self.n_qubits} angles>, charge={self.charge}, "
            f"topology={self.topology!r}, input_state={self.input_state!r})"
        )

    def engine_for(self, channel: Channel | None = None, gamma: float = 0.0) -> str:
        """What `engine="auto"` uses: the cheapest engine that is exact for these operators."""
        return self._engines.choose(noise_layer(channel, gamma, self.n_qubits))

    def readout(
        self,
        theta: ArrayLike,
        channel: Channel | None = None,
        gamma: float = 0.0,
        *,
        x: ArrayLike | None = None,
        engine: str = "auto",
    ) -> np.ndarray:
        """Tr[P Z₀ ρ] for each draw. It is not divided by the population left in the sector."""
        noise = noise_layer(channel, gamma, self.n_qubits)
        return self._engines.run(self._encoded(theta, x), noise, None, engine)

    def gradient(
        self,
        theta: ArrayLike,
        position: Position,
        channel: Channel | None = None,
        gamma: float = 0.0,
        *,
        x: ArrayLike | None = None,
        engine: str = "auto",
    ) -> np.ndarray:
        """The readout's derivative by the angle at `position`, for each draw."""
        noise = noise_layer(channel, gamma, self.n_qubits)
        return self._engines.run(self._encoded(theta, x), noise, self._place(position), engine)

    def second_moment(
        self,
        theta: ArrayLike,
        position: Position,
        channel: Channel | None = None,
        gamma: float = 0.0,
        *,
        x: ArrayLike | None = None,
    ) -> Estimate:
        """M2, the mean squared gradient."""
        return estimates.mean(self.gradient(theta, position, channel, gamma, x=x) ** 2)

    def degradation(
        self,
        theta: ArrayLike,
        position: Position,
        channel: Channel,
        gamma: float,
        *,
        x: ArrayLike | None = None,
    ) -> Estimate:
        """D_M = ln(M2(0) / M2(γ)). Both use the same draws, so most of their error cancels."""
        noisy = self.gradient(theta, position, channel, gamma, x=x)
        return estimates.degradation(self.gradient(theta, position, x=x), noisy)

    def gradients(self, theta: ArrayLike, *, x: ArrayLike | None = None) -> np.ndarray:
        """The noiseless derivative by every angle, in the shape of `theta`."""
        angles = self._encoded(theta, x)
        if self._engines.block_pays(noise_layer(None, 0, self.n_qubits)):
            block = self._engines.block
            return in_batches(block.all_gradients, angles, len(block.sector))
        gradients = np.zeros(angles.shape)
        for layer, qubit in np.argwhere(self.light_cone()):
            gradients[:, layer, qubit] = self.gradient(angles, (layer, qubit))
        return gradients

    def activity_map(self, theta: ArrayLike, *, x: ArrayLike | None = None) -> np.ndarray:
        """The noiseless M2 at every position, (depth, qubits)."""
        return np.mean(self.gradients(theta, x=x) ** 2, axis=0)

    def active_position(self, theta: ArrayLike, *, x: ArrayLike | None = None) -> Position:
        """Where the noiseless M2 is greatest. Exact ties are common, and go to the first."""
        activity = self.activity_map(theta, x=x)
        if activity.max() < estimates.INACTIVE:
            raise InputError(
                f"no angle moves the readout at depth {self.depth} and charge {self.charge} from "
                f"a {self.input_state} input; use a deeper circuit or the delocalised input"
            )
        layer, qubit = np.argwhere(activity >= (1 - 1e-9) * activity.max())[0]
        return int(layer), int(qubit)

    def light_cone(self) -> np.ndarray:
        """Where the noiseless gradient can differ from zero, by the circuit's shape alone."""
        return self._layout.light_cone()

    def coherence_rate(self, channel: Channel) -> float:
        """λ_coh, the fastest rate at which the channel contracts a coherence within the sector."""
        return coherence_rates(channel, self.n_qubits, self.charge).worst

    def first_order(
        self, theta: ArrayLike, position: Position, channel: Channel, *, x: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's noiseless gradient, and that gradient's derivative by γ at γ = 0."""
        angles, position = self._encoded(theta, x), self._place(position)
        terms, engines = generator(channel, self.n_qubits), self._engines
        weak_noise = noise_layer(channel, PROBE_GAMMA, self.n_qubits)
        if terms.moves_charge or not engines.block_pays(weak_noise):
            # Every qubit of every layer adds to the decay, so the step shrinks with their number.
            noisy = partial(self.gradient, angles, position, channel)
            return noisy(0.0), slope_at_zero(noisy, 5e-3 / self.hopping.size)
        block = engines.block
        both = in_batches(block.first_order(terms, position), angles, len(block.sector) ** 2)
        return both[:, 0], both[:, 1]

    def visible_rate(
        self, theta: ArrayLike, position: Position, channel: Channel, *, x: ArrayLike | None = None
    ) -> float:
        """λ_vis, from the channel's generator, such that D_M = 2 γ depth λ_vis + O(γ²)."""
        noiseless, slope = self.first_order(theta, position, channel, x=x)
        estimates.require_active(noiseless)
        return zero_if_rounding(-(noiseless @ slope) / (noiseless @ noiseless) / self.depth)

    def alignment(
        self, theta: ArrayLike, position: Position, channel: Channel, *, x: ArrayLike | None = None
    ) -> float:
        """ω = λ_vis / λ_coh. Its weights are signed, so it need not lie between 0 and 1."""
        if not (worst := self.coherence_rate(channel)):
            raise InputError("ω is undefined: the channel contracts no coherence, so λ_coh is 0")
        return self.visible_rate(theta, position, channel, x=x) / worst

    def _encoded(self, theta: ArrayLike, x: ArrayLike | None) -> np.ndarray:
        """`theta` with the data angles added to the first layer's, which directly follow them."""
        angles = _angles("theta", theta)
        if angles.shape[1:] != self.hopping.shape or not len(angles):
            raise InputError(
                f"theta must have shape (draws, {self.depth}, {self.n_qubits}) with at least one "
                f"draw, got {angles.shape}"
            )
        if x is None:
            return angles
        data, shapes = _angles("x", x), [(self.n_qubits,), (len(angles), self.n_qubits)]
        if data.shape not in shapes:
            raise InputError(f"x must have shape {shapes[0]} or {shapes[1]}, got {data.shape}")
        angles = angles.copy()
        angles[:, 0] += data
        return angles

    def _place(self, position: Any) -> Position:
        try:
            layer, qubit = position
        except (TypeError, ValueError):
            raise InputError(f"position must be (layer, qubit), got {position!r}") from None
        return (
            check_count("the position's layer", layer, 0, self.depth - 1),
            check_count("the position's qubit", qubit, 0, self.n_qubits - 1),
        )


def _angles(name: str, values: ArrayLike) -> np.ndarray:
    try:
        angles = np.asarray(values).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a rectangular array of real numbers") from None
    if not np.isfinite(angles).all():
        raise InputError(f"{name} must be finite, but holds NaN or infinity")
    return angles
