"""How noise degrades the gradients of charge-conserving, or U(1)-equivariant, circuits."""

from qkernel.equivariant.channels import CHANNELS, Channel
from qkernel.equivariant.estimates import Estimate
from qkernel.equivariant.model import Brickwork

__all__ = ["CHANNELS", "Brickwork", "Channel", "Estimate"]
