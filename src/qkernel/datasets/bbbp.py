"""Blood–brain barrier penetration: 2,050 molecules of Martins et al. (2012), via MoleculeNet."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from qkernel.datasets.tables import Table, read_table
from qkernel.errors import InputError
from qkernel.storage import file_hash

URL = (
    "https://raw.githubusercontent.com/GLambard/Molecules_Dataset_Collection/"
    "beb35cd0b76db5adef6cb1fa55807e4cd309aaed/latest/BBBP.csv"
)
SHA256 = "0ef47ddf2ddf4318524295b2df851537a32e974288f784a3787ea5b8b76625fb"


def load_bbbp(path: str | Path | None = None, *, keep_blanks: bool = False) -> Table:
    """Read the blood–brain barrier data: whether each of 2,039 molecules crosses the barrier.

    Args:
        path: A table with the columns `smiles` and `p_np`. If unset, the pinned file is downloaded
            once, into `QKERNEL_DATA_DIR` or the user's cache.
        keep_blanks: Keep the 11 further rows that have no SMILES, as all-zero descriptors.

    Returns:
        A `Table`. Its `X`, of shape (molecules, 6), holds the RDKit descriptors that
        `feature_names` names. Its `labels` are "1" for a molecule that crosses, and otherwise "0".
        Its `molecules` give fingerprints and scaffolds.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "two.csv")
    ...     _ = path.write_text("smiles,p_np\\nCCO,1\\nNCC(=O)O,0\\n")
    ...     table = load_bbbp(path)
    >>> table.feature_names[0], table.X[:, 0].round(1).tolist(), table.labels.tolist()
    ('MolWt', [46.1, 75.1], ['1', '0'])
    """
    file = _fetch() if path is None else Path(path)
    return read_table(file, target="p_np", smiles="smiles", keep_blank_smiles=keep_blanks)


def _fetch() -> Path:
    folder = os.environ.get("QKERNEL_DATA_DIR") or user_cache_path("qkernel")
    file = Path(folder, "BBBP.csv")
    if file.exists():  # pooch would overwrite a file that differs
        if file_hash(file) != SHA256:
            raise InputError(
                f"{file} is not the pinned BBBP file; move it away, or give it as the file to read"
            )
        return file

    import pooch

    try:
        return Path(pooch.retrieve(URL, f"sha256:{SHA256}", file.name, file.parent))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise OSError(f"cannot download BBBP ({cause}); get {URL} and save it as {file}") from error
