import json
from dataclasses import replace

import pytest

from qkernel import NoiseProfile

BRISBANE = NoiseProfile.brisbane()


def test_json_round_trip(tmp_path):
    BRISBANE.to_json(tmp_path / "noise.json")
    assert NoiseProfile.from_json(tmp_path / "noise.json") == BRISBANE


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"t2_us": 401}, "T2 cannot exceed 2·T1"),
        ({"t1_us": 0}, "t1_us must be above 0"),
        ({"readout_error": 2.5}, "readout_error must be from 0 to 0.5"),
        ({"one_qubit_error": float("nan")}, "finite"),
        ({"two_qubit_time_ns": "600"}, "finite number"),
        ({"two_qubit_gate": "swap"}, "one of ecr, cz, cx"),
    ],
)
def test_impossible_figures(change, message):
    with pytest.raises(ValueError, match=message):
        replace(BRISBANE, **change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(BRISBANE.to_dict() | {"t1": 1}), "got 't1'"),
        (json.dumps(BRISBANE.to_dict() | {"format_version": 3}), "format_version 3"),
        ('{"t1_us": 100}', "missing t2_us"),
        ("[]", "one JSON object"),
        ("{", "not valid JSON"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "noise.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        NoiseProfile.from_json(tmp_path / "noise.json")
