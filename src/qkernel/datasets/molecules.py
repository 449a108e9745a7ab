"""Molecules from SMILES: descriptors, fingerprints and scaffolds. RDKit loads on first use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qkernel.progress import progress

DESCRIPTORS = ("MolWt", "MolLogP", "TPSA", "NumHDonors", "NumHAcceptors", "NumRotatableBonds")
_MORGAN_RADIUS = 2
_MORGAN_BITS = 2048


class Dropped(NamedTuple):
    """A row that is not used: its SMILES is "blank" or "unparsable", or it has "no target"."""

    row: int
    smiles: str
    reason: str


@dataclass(frozen=True)
class Molecules:
    """The molecules that could be read, in their order, and the rows that could not."""

    structures: list[Any]
    """RDKit's `Mol` objects."""
    dropped: list[Dropped]
    column: str | None = None
    """The name of the column that they came from."""
    smiles: Sequence[str] = ()
    """As they were written."""

    def descriptors(self) -> np.ndarray:
        """RDKit's `DESCRIPTORS`, in that order, of shape (molecules, 6).

        >>> read_molecules(["CCO"]).descriptors().round(1).tolist()
        [[46.1, -0.0, 20.2, 1.0, 1.0, 0.0]]
        """
        from rdkit.Chem import Descriptors

        functions = [getattr(Descriptors, name) for name in DESCRIPTORS]
        molecules = progress(self.structures, "Descriptors")
        values = [[function(molecule) for function in functions] for molecule in molecules]
        return np.array(values, dtype=float).reshape(-1, len(DESCRIPTORS))

    def fingerprints(self) -> np.ndarray:
        """Morgan fingerprints of radius 2, as 2048 zeros and ones per molecule.

        >>> read_molecules(["CCO", "CC"]).fingerprints().shape
        (2, 2048)
        """
        from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

        generator = GetMorganGenerator(radius=_MORGAN_RADIUS, fpSize=_MORGAN_BITS)
        return np.array([generator.GetFingerprintAsNumPy(molecule) for molecule in self.structures])

    def identities(self) -> np.ndarray:
        """Canonical SMILES without stereochemistry, which no feature here can see.

        >>> read_molecules(["OCC", "CCO"]).identities().tolist()
        ['CCO', 'CCO']
        """
        from rdkit.Chem import MolToSmiles

        return np.array([MolToSmiles(one, isomericSmiles=False) for one in self.structures])

    def scaffolds(self) -> np.ndarray:
        """Bemis–Murcko scaffolds as SMILES without chirality; "" for a molecule without rings.

        >>> read_molecules(["Oc1ccccc1", "CCO"]).scaffolds().tolist()
        ['c1ccccc1', '']
        """
        from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

        return np.array([MurckoScaffoldSmiles(mol=molecule) for molecule in self.structures])


def read_molecules(smiles: Iterable[str], *, keep_blanks: bool = False) -> Molecules:
    """Parse SMILES, and drop those that are blank or unparsable. Salts are not stripped.

    Args:
        smiles: One for each row. A pandas Series lends its index to the list of dropped rows.
        keep_blanks: Read a blank as RDKit does, as a molecule without atoms.

    Returns:
        `Molecules`, with `descriptors()`, `fingerprints()`, `scaffolds()` and the `dropped` rows.

    >>> read_molecules(["CCO", "", "C1CC"]).dropped
    [Dropped(row=1, smiles='', reason='blank'), Dropped(row=2, smiles='C1CC', reason='unparsable')]
    """
    from rdkit import Chem, rdBase

    cells = smiles if isinstance(smiles, pd.Series) else pd.Series(list(smiles), dtype=object)
    parser: Any = Chem.SmilesParserParams()
    parser.parseName = False  # or "C missing" would be methane
    structures = []
    texts = []
    dropped = []
    with rdBase.BlockLogs():
        for row, text in cells.fillna("").astype(str).str.strip().items():
            # RDKit stops reading, without complaint, at a character outside ASCII.
            molecule = Chem.MolFromSmiles(text, parser) if text.isascii() else None
            if molecule is not None and (text or keep_blanks):
                structures.append(molecule)
                texts.append(text)
            else:
                dropped.append(Dropped(row, text, "unparsable" if text else "blank"))
    return Molecules(structures, dropped, cells.name, texts)
