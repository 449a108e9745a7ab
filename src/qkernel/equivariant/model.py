"""The circuit, and everything that can be asked of it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qkernel.checks import check_choice, check_count
from qkernel.equivariant import averages
from qkernel.equivariant.averages import Average
from qkernel.equivariant.channels import Channel, generator, noise_layer, slope_at_zero
from qkernel.equivariant.coherence import PROBE_GAMMA, coherence_rates, zero_if_rounding
from qkernel.equivariant.engines import Engines, in_batches
from qkernel.equivariant.layout import Layout, Position
from qkernel.errors import InputError

MOST_QUBITS = 10_000
MOST_LAYERS = 200


class Brickwork:
    """A brickwork circuit that conserves charge, the number of qubits in |1⟩.

    Layer ℓ applies exp(−iθ[ℓ, q] Z / 2) to each qubit q, then exp(−iβ[ℓ, j](XX + YY)) to qubits
    j and j + 1 for every j ≡ ℓ mod 2, then the channel. The readout is Tr[P Z₀ ρ], where P
    projects on the input's charge.

    Args:
        hopping: β, of shape (depth, qubits).
        charge: How many qubits of the input are in |1⟩.
        topology: "ring", which needs an even number of qubits, or "open".
        input_state: "localised", with the first `charge` qubits filled, or "delocalised", the
            equal superposition of all states of that charge.

    Attributes:
        depth: The number of layers, L. It is read-only, as are the four arguments.
        n_qubits: The width.

    The methods share these arguments:

    - `theta`: the angles θ, of shape (draws, depth, qubits).
    - `position`: (layer, qubit) of the angle by which to differentiate.
    - `channel`: a name in `CHANNELS`, or a function from γ to Kraus operators.
    - `gamma`: the channel's rate γ in each layer.
    - `x`: data angles, (qubits,) or (draws, qubits), encoded as Z rotations of the input. A
      localised input does not feel them.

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
        """What `engine="auto"` uses: the cheapest engine that is exact for these operators.

        Args:
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.
            gamma: The channel's rate in each layer.

        Returns:
            "block", "cones" or "dense".

        >>> Brickwork(np.full((3, 4), 0.3)).engine_for("depol", 0.01)
        'cones'
        """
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
        """Tr[P Z₀ ρ]. It is not divided by the population that is left in the sector.

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.
            gamma: The channel's rate in each layer.
            x: Data angles, of shape (qubits,) or (draws, qubits).
            engine: "block", "cones" or "dense"; "auto" takes the cheapest that is exact.

        Returns:
            One value for each draw, of shape (draws,).

        >>> still = Brickwork(np.zeros((2, 4)))  # qubit 0 stays filled, unless it decays
        >>> still.readout(np.zeros((1, 2, 4)), "amp_damp", 0.1).round(6).tolist()
        [-0.81]
        """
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
        """g = ∂ Tr[P Z₀ ρ] / ∂θ[position], exactly.

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            position: (layer, qubit) of the angle.
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.
            gamma: The channel's rate in each layer.
            x: Data angles, of shape (qubits,) or (draws, qubits).
            engine: "block", "cones" or "dense"; "auto" takes the cheapest that is exact.

        Returns:
            One value for each draw, of shape (draws,).

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> noisy = model.gradient(theta, (1, 0), "amp_damp", 0.1)
        >>> (noisy / model.gradient(theta, (1, 0))).round(6).tolist()  # (1 − γ)³
        [0.729, 0.729]
        """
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
    ) -> Average:
        """M2 = E[g²], the mean squared gradient over the draws.

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            position: (layer, qubit) of the angle.
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.
            gamma: The channel's rate in each layer.
            x: Data angles, of shape (qubits,) or (draws, qubits).

        Returns:
            Its `value` and standard `error`.

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> value, error = model.second_moment(theta, (1, 0))
        >>> value == float(np.mean(model.gradient(theta, (1, 0)) ** 2))
        True
        """
        return averages.mean(self.gradient(theta, position, channel, gamma, x=x) ** 2)

    def degradation(
        self,
        theta: ArrayLike,
        position: Position,
        channel: Channel,
        gamma: float,
        *,
        x: ArrayLike | None = None,
    ) -> Average:
        """D_M = ln(M2(0) / M2(γ)). Both use the same draws, so most of their error cancels.

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            position: (layer, qubit) of the angle.
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.
            gamma: The channel's rate in each layer.
            x: Data angles, of shape (qubits,) or (draws, qubits).

        Returns:
            Its `value` and standard `error`. It is infinite if the noisy gradient vanishes.

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> round(model.degradation(theta, (1, 0), "amp_damp", 0.1).value, 4)  # −6 ln(1 − γ)
        0.6322
        """
        noisy = self.gradient(theta, position, channel, gamma, x=x)
        return averages.degradation(self.gradient(theta, position, x=x), noisy)

    def gradients(self, theta: ArrayLike, *, x: ArrayLike | None = None) -> np.ndarray:
        """The noiseless derivative of the readout by every angle.

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            x: Data angles, of shape (qubits,) or (draws, qubits).

        Returns:
            An array in the shape of `theta`.

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> np.allclose(model.gradients(theta)[:, 1, 0], model.gradient(theta, (1, 0)))
        True
        """
        angles = self._encoded(theta, x)
        if self._engines.block_pays(noise_layer(None, 0, self.n_qubits)):
            block = self._engines.block
            return in_batches(block.all_gradients, angles, len(block.sector))
        gradients = np.zeros(angles.shape)
        for layer, qubit in np.argwhere(self.light_cone()):
            gradients[:, layer, qubit] = self.gradient(angles, (layer, qubit))
        return gradients

    def activity_map(self, theta: ArrayLike, *, x: ArrayLike | None = None) -> np.ndarray:
        """The noiseless M2 = E[g²] at every position.

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            x: Data angles, of shape (qubits,) or (draws, qubits).

        Returns:
            An array of shape (depth, qubits).

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> np.array_equal(model.activity_map(theta) > 1e-20, model.light_cone())
        True
        """
        return np.mean(self.gradients(theta, x=x) ** 2, axis=0)

    def active_position(self, theta: ArrayLike, *, x: ArrayLike | None = None) -> Position:
        """Where the noiseless M2 is greatest. Exact ties are common, and go to the first.

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            x: Data angles, of shape (qubits,) or (draws, qubits).

        Returns:
            (layer, qubit).

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> bool(model.light_cone()[model.active_position(theta)])
        True
        """
        activity = self.activity_map(theta, x=x)
        if activity.max() < averages.INACTIVE:
            raise InputError(
                f"no angle moves the readout at depth {self.depth} and charge {self.charge} from "
                f"a {self.input_state} input; use a deeper circuit or the delocalised input"
            )
        layer, qubit = np.argwhere(activity >= (1 - 1e-9) * activity.max())[0]
        return int(layer), int(qubit)

    def light_cone(self) -> np.ndarray:
        """Where the noiseless gradient can differ from zero, by the circuit's shape alone.

        Returns:
            Booleans of shape (depth, qubits).

        >>> np.argwhere(Brickwork(np.ones((3, 8))).light_cone()).tolist()
        [[1, 0], [1, 1], [2, 0], [2, 1]]
        """
        return self._layout.light_cone()

    def coherence_rate(self, channel: Channel) -> float:
        """λ_coh = (1 − σ) / γ at γ = 10⁻³, the fastest rate at which a coherence contracts.

        σ is the least singular value of one layer of noise, between the sector's coherences.

        Args:
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.

        Returns:
            The rate.

        >>> round(Brickwork(np.ones((3, 4))).coherence_rate("dephase"), 4)  # σ = (1 − 2γ)²
        3.996
        """
        return coherence_rates(channel, self.n_qubits, self.charge)[0]

    def first_order(
        self, theta: ArrayLike, position: Position, channel: Channel, *, x: ArrayLike | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The terms of g(γ) = g + γg′ + O(γ²).

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            position: (layer, qubit) of the angle.
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.
            x: Data angles, of shape (qubits,) or (draws, qubits).

        Returns:
            g and g′, each of shape (draws,).

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> gradient, slope = model.first_order(theta, (1, 0), "amp_damp")
        >>> (slope / gradient).round(6).tolist()
        [-3.0, -3.0]
        """
        angles = self._encoded(theta, x)
        position = self._place(position)
        terms = generator(channel, self.n_qubits)
        weak_noise = noise_layer(channel, PROBE_GAMMA, self.n_qubits)
        if terms.moves_charge or not self._engines.block_pays(weak_noise):
            # Every qubit of every layer adds to the decay, so the step shrinks with their number.
            noisy = partial(self.gradient, angles, position, channel)
            return noisy(0.0), slope_at_zero(noisy, 5e-3 / self.hopping.size)
        block = self._engines.block
        both = in_batches(block.first_order(terms, position), angles, len(block.sector) ** 2)
        return both[:, 0], both[:, 1]

    def visible_rate(
        self, theta: ArrayLike, position: Position, channel: Channel, *, x: ArrayLike | None = None
    ) -> float:
        """λ_vis = −E[g g′] / (depth E[g²]), for which D_M = 2 γ depth λ_vis + O(γ²).

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            position: (layer, qubit) of the angle.
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.
            x: Data angles, of shape (qubits,) or (draws, qubits).

        Returns:
            The rate, which comes from the channel's generator.

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> round(model.visible_rate(theta, (1, 0), "amp_damp"), 6)
        1.0
        """
        noiseless, slope = self.first_order(theta, position, channel, x=x)
        averages.require_active(noiseless)
        return zero_if_rounding(-(noiseless @ slope) / (noiseless @ noiseless) / self.depth)

    def alignment(
        self, theta: ArrayLike, position: Position, channel: Channel, *, x: ArrayLike | None = None
    ) -> float:
        """ω = λ_vis / λ_coh, the share of the fastest contraction that the gradient feels.

        Args:
            theta: The angles, of shape (draws, depth, qubits).
            position: (layer, qubit) of the angle.
            channel: A name in `CHANNELS`, or a function from γ to Kraus operators.
            x: Data angles, of shape (qubits,) or (draws, qubits).

        Returns:
            The ratio. Its weights are signed, so it need not lie between 0 and 1.

        >>> model = Brickwork(np.full((3, 4), 0.3))
        >>> theta = np.linspace(-1, 1, 24).reshape(2, 3, 4) ** 3
        >>> round(model.alignment(theta, (1, 0), "corr_dephase"), 6)
        0.0
        """
        worst = self.coherence_rate(channel)
        if not worst:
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
        data = _angles("x", x)
        shapes = [(self.n_qubits,), (len(angles), self.n_qubits)]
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
