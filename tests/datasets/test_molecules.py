import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from molecule_tables import BBBP, made_up_molecules, needs_bbbp
from rdkit import Chem, DataStructs
from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
from sklearn import config_context
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from qkernel.datasets import bbbp
from qkernel.datasets.groups import ScaffoldSplit, partition_groups
from qkernel.datasets.molecules import DESCRIPTORS, read_molecules
from qkernel.datasets.tables import read_table
from qkernel.models.classical import tanimoto


def test_descriptors_and_scaffolds_of_known_molecules():
    molecules = read_molecules(["CCO", "Cc1ccccc1", "Oc1ccccc1"])
    assert molecules.descriptors()[0] == pytest.approx([46.069, -0.0014, 20.23, 1, 1, 0])
    assert molecules.scaffolds().tolist() == ["", "c1ccccc1", "c1ccccc1"]


@pytest.mark.parametrize("text", ["C1CC", "C missing", "CCO™", "n/a", "C(C)(C)(C)(C)C"])
def test_what_is_no_molecule_is_not_read_as_one(text, capfd):
    assert read_molecules(["C", text, None]).dropped == [(1, text, "unparsable"), (2, "", "blank")]
    assert capfd.readouterr().err == ""


def test_tanimoto_equals_rdkit():
    smiles = made_up_molecules()["smiles"][:12]
    generator = GetMorganGenerator(radius=2, fpSize=2048)
    prints = [generator.GetFingerprint(Chem.MolFromSmiles(text)) for text in smiles]
    expected = np.array([DataStructs.BulkTanimotoSimilarity(one, prints) for one in prints])
    ours = read_molecules(smiles).fingerprints()
    np.testing.assert_allclose(tanimoto(ours), expected)
    np.testing.assert_allclose(tanimoto(ours[:3], ours), expected[:3])


def test_table_drops_counts_and_lists_bad_smiles(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("name,s,dose,y\na,CCO,1.5,u\nb,,,\nc,C1CC,x,v\nd,CCC,2.5,v\n")
    with pytest.warns(UserWarning, match=r"dropping 2 row\(s\).*: 3, 4"):
        table = read_table(path, target="y", smiles="s", features=["dose"])
    assert table.feature_names == [*DESCRIPTORS, "dose"]
    assert (table.X[:, -1].tolist(), table.labels.tolist()) == ([1.5, 2.5], ["u", "v"])
    with pytest.raises(ValueError, match="'dose' holds no readable SMILES"):
        read_table(path, target="y", smiles="dose")


@pytest.mark.parametrize("seed", range(30))
def test_parts_share_no_group_and_hold_every_class(seed):
    random = np.random.default_rng(seed)
    n_classes = random.integers(2, 4)
    sizes = random.geometric(0.2, n_classes * random.integers(3, 9))
    groups = np.repeat(np.arange(len(sizes)), sizes)
    y = groups * n_classes // len(sizes)  # sorted, and one class to a group: the hardest case
    parts = partition_groups(groups, y, (0.7, 0.15), seed, largest_first=bool(seed % 2))
    assert sorted(np.concatenate(parts)) == list(range(len(y)))
    assert sum(len(set(groups[part])) for part in parts) == len(sizes)
    assert all(set(y[part]) == set(y) for part in parts)


def test_scaffold_split_in_scikit_learn():
    smiles, y = made_up_molecules().T.to_numpy()
    y, molecules, splitter = y.astype(int), read_molecules(smiles), ScaffoldSplit(3)
    splits, scaffolds = list(splitter.split(smiles, y)), molecules.scaffolds()
    assert len({tuple(test) for _, test in splits}) == 3
    assert not any(set(scaffolds[train]) & set(scaffolds[test]) for train, test in splits)
    X = molecules.descriptors()
    assert cross_val_score(RidgeClassifier(), X, y, groups=smiles, cv=splitter).min() > 0.9


@pytest.mark.parametrize(
    ("smiles", "y", "message"),
    [
        (["c1ccccc1", "Cc1ccccc1", "C1CC1"], [0, 1, 1], "only 1 group"),
        (["C", "", "C1CC1"], [0, 1, 1], "index 1, '', is blank"),
        (["C", "CC"], None, "needs y"),
    ],
)
def test_scaffold_split_refuses(smiles, y, message):
    with pytest.raises(ValueError, match=message):
        next(ScaffoldSplit().split(smiles, y))


@pytest.fixture
def server(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def served(server, tmp_path, monkeypatch):
    """The file behind `bbbp.URL`, on a loopback server."""
    source = tmp_path / "source.csv"
    made_up_molecules().to_csv(source, index=False)
    monkeypatch.setattr(bbbp, "URL", f"http://127.0.0.1:{server.server_port}/source.csv")
    monkeypatch.setattr(bbbp, "SHA256", hashlib.sha256(source.read_bytes()).hexdigest())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("QKERNEL_DATA_DIR", str(tmp_path / "data"))
    return source


@pytest.mark.parametrize("folder", ["data", "cache/qkernel"])
def test_download_happens_once(served, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(bbbp, "user_cache_path", lambda name: tmp_path / "cache" / name)
    if folder != "data":
        monkeypatch.delenv("QKERNEL_DATA_DIR")
    first = bbbp.load_bbbp()
    served.unlink()
    assert first.X.shape == (72, 6)
    assert np.array_equal(bbbp.load_bbbp().X, first.X)
    assert np.array_equal(bbbp.load_bbbp(tmp_path / folder / "BBBP.csv").X, first.X)


@pytest.mark.parametrize("fault", ["ConnectionError", "its checksum is wrong"])
def test_failed_download_says_where_to_get_and_put_the_file(served, server, fault, tmp_path):
    served.write_text("smiles,p_np\nC,1\n")
    if fault == "ConnectionError":
        server.shutdown()
        server.server_close()
    with pytest.raises(OSError, match=fault) as raised:
        bbbp.load_bbbp()
    assert f"get {bbbp.URL} and save it as {tmp_path / 'data/BBBP.csv'}" in str(raised.value)
    assert not list(tmp_path.glob("data/*"))


def test_another_file_in_the_cache_is_kept(served, tmp_path):
    (tmp_path / "data").mkdir()
    (mine := tmp_path / "data/BBBP.csv").write_text("mine")
    with pytest.raises(ValueError, match="not the pinned"):
        bbbp.load_bbbp()
    assert mine.read_text() == "mine"


@needs_bbbp
def test_bbbp_and_its_published_split():
    table = bbbp.load_bbbp(BBBP, keep_blanks=True)
    assert table.X[0] == pytest.approx([294.802, 3.267, 41.49, 2, 3, 6], abs=1e-3)
    scaffolds = table.molecules.scaffolds()
    parts = partition_groups(scaffolds, table.labels, (0.7, 0.15), 0, largest_first=True)
    assert (len(set(scaffolds)), [len(part) for part in parts]) == (1025, [1435, 307, 308])
    assert (parts[2][:3].tolist(), parts[2].sum()) == ([1043, 651, 1755], 342659)


def test_scaffold_split_is_given_its_groups_by_metadata_routing():
    table = made_up_molecules()
    X = read_molecules(table["smiles"]).descriptors()
    search = {"estimator": GaussianNB(), "X": X, "y": table["p_np"], "cv": ScaffoldSplit(2)}
    direct = cross_val_score(**search, groups=table["smiles"])
    with config_context(enable_metadata_routing=True):
        routed = cross_val_score(**search, params={"groups": table["smiles"]})
    assert routed.tolist() == direct.tolist()
