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
    """The six descriptors as `X`, with `labels` ("1" is penetrant) and `molecules`.

    Args:
        path: A file with the columns `smiles` and `p_np`. If unset, the pinned file is downloaded
            once, into `QKERNEL_DATA_DIR` or the user's cache.
        keep_blanks: Keep the 11 rows without a SMILES, as all-zero descriptors.
    """
    file = _fetch() if path is None else Path(path)
    return read_table(file, target="p_np", smiles="smiles", keep_blank_smiles=keep_blanks)


def _fetch() -> Path:
    file = Path(os.environ.get("QKERNEL_DATA_DIR") or user_cache_path("qkernel")) / "BBBP.csv"
    if file.exists():  # pooch would overwrite a file that differs
        if file_hash(file) != SHA256:
            raise InputError(
                f"{file} is not the pinned BBBP file; move it away, or name it with --data"
            )
        return file

    import pooch

    try:
        return Path(pooch.retrieve(URL, f"sha256:{SHA256}", file.name, file.parent))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise OSError(f"cannot download BBBP ({cause}); get {URL} and save it as {file}") from error
