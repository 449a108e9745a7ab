"""How noise degrades the gradients of charge-conserving, or U(1)-equivariant, circuits."""

from qkernel.equivariant.averages import Average
from qkernel.equivariant.channels import CHANNELS, Channel
from qkernel.equivariant.model import Brickwork

__all__ = ["CHANNELS", "Average", "Brickwork", "Channel"]
