"""The journal: an SQLite record of every job, written before it is sent.

A job holds batches. A batch is the record of one pub, stored as arrays, so that 100,000 entries
are one row. The run that paid for a batch holds it, until another resumes all of it.

The SQL keeps to what SQLite 3.7.17 knows, as clusters have old versions: no upserts, and no
`NULLS LAST`.
"""

import io
import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.primitives import BitArray

from qkernel.devices.packing import Slot, own_slot
from qkernel.devices.process import is_alive
from qkernel.devices.pubs import Pub
from qkernel.devices.request import Origin
from qkernel.errors import InputError

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"qkej")
_TABLES = [
    # A run's state is 'open', 'finished' or 'interrupted'. A call is listed until it completes.
    "runs (id TEXT PRIMARY KEY, owner TEXT, state TEXT, least_busy TEXT)",
    "calls (run TEXT, key TEXT, PRIMARY KEY (run, key))",
    """jobs (tag TEXT PRIMARY KEY, id TEXT, state TEXT, is_queued INTEGER, instance TEXT,
        submitted_at REAL, calibration TEXT)""",
    """batches (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT, job TEXT, payer TEXT, holder TEXT,
        shots INTEGER, seconds REAL, circuit BLOB, rows BLOB, picks BLOB)""",
    "results (batch INTEGER PRIMARY KEY, n_bits INTEGER, bits BLOB)",
    "uses (run TEXT, batch INTEGER, PRIMARY KEY (run, batch))",
]
# From format 1, which has those tables, to format 2. A batch without `slots` is not packed.
_TO_FORMAT_2 = [
    "ALTER TABLE batches ADD COLUMN slots TEXT",
    "ALTER TABLE runs ADD COLUMN has_first_defaults INTEGER DEFAULT 0",
    "UPDATE runs SET has_first_defaults = 1",
    "PRAGMA user_version = 2",
]

# A run's own jobs count even if they failed, since IBM may charge for those.
_SPENT_BY_RUN = """FROM batches JOIN jobs ON job = tag
    WHERE payer = :run OR (holder = :run AND state != 'failed')"""

JobState = Literal["intended", "sent", "done", "failed"]
Standing = Literal["used", "unfinished", "finished"]


@dataclass(frozen=True)
class Job:
    tag: str
    """Ours, by which IBM finds a job whose id never reached us."""
    id: str
    """The backend's; empty while the job is only intended."""
    state: JobState
    instance: str | None


@dataclass(frozen=True)
class Batch:
    id: int
    job: Job
    seconds: float
    rows: np.ndarray
    picks: np.ndarray
    standing: Standing
    """Whether this run has used it already and, if not, the state of the run that holds it."""
    submitted_at: datetime
    n_slots: int
    holder: str


@dataclass(frozen=True)
class Journal:
    """One run's view of the file. Each method that writes is one transaction."""

    db: sqlite3.Connection
    path: Path
    run: str
    owner: str

    @classmethod
    @contextmanager
    def opened(cls, path: Path, run: str, owner: str, *, create: bool = False) -> Iterator[Self]:
        """Without `create`, a file that does not exist reads as an empty journal."""
        if create:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        place = path if create or path.exists() else ":memory:"
        try:
            with closing(sqlite3.connect(place, timeout=120)) as db:
                _check_or_create(db, path)
                yield cls(db, path, run, owner)
        except sqlite3.Error as error:
            raise InputError(f"cannot use the journal {path}: {error}") from error

    def begin_call(self, key: str, least_busy: str | None, *, has_first_defaults: bool) -> None:
        with self.db:
            self.db.execute("INSERT OR IGNORE INTO runs (id) VALUES (?)", (self.run,))
            self.db.execute(
                "UPDATE runs SET state = 'open', owner = ?, least_busy = coalesce(least_busy, ?), "
                "has_first_defaults = has_first_defaults OR ? WHERE id = ?",
                (self.owner, least_busy, has_first_defaults, self.run),
            )
            self.db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", (self.run, key))

    def end_call(self, key: str) -> None:
        with self.db:
            self.db.execute("DELETE FROM calls WHERE run = ? AND key = ?", (self.run, key))

    def finish_run(self) -> None:
        with self.db:
            self.db.execute(
                "UPDATE runs SET state = 'finished' WHERE id = ? AND state = 'open'", (self.run,)
            )

    def interrupt_run(self) -> None:
        with self.db:
            self.db.execute("UPDATE runs SET state = 'interrupted' WHERE id = ?", (self.run,))

    def _unfinished_runs(self) -> set[str]:
        """A living process between two calls has missed nothing, so there is nothing to resume."""
        runs = self.db.execute(
            "SELECT id, owner, state = 'interrupted' OR id IN (SELECT run FROM calls) AS is_cut "
            "FROM runs WHERE state = 'open' OR is_cut"
        )
        return {run for run, owner, is_cut in runs if is_cut or not is_alive(owner)}

    def runs_with_first_defaults(self) -> set[str]:
        """Those of version 0.1.0, and those that have carried them on."""
        return {run for (run,) in self.db.execute("SELECT id FROM runs WHERE has_first_defaults")}

    def least_busy(self, keys_on: Callable[[str], set[str]], *, reuse: bool) -> str | None:
        """The device that this run chose, or else a run that it would resume.

        Args:
            keys_on: The keys that the present requests would have on a device.
        """
        choices = self.db.execute(
            "SELECT DISTINCT runs.id, least_busy, key FROM runs "
            "LEFT JOIN batches ON holder = runs.id LEFT JOIN jobs ON job = tag "
            "WHERE least_busy IS NOT NULL AND (runs.id = :run OR jobs.state != 'failed') "
            "ORDER BY runs.id = :run DESC, runs.rowid DESC",
            {"run": self.run},
        ).fetchall()
        unfinished = self._unfinished_runs()
        keys_on = cache(keys_on)
        for run, name, key in choices:
            if run == self.run:
                return name
            if (reuse or run in unfinished) and key in keys_on(name):
                return name
        return None

    def batches(self, key: str, shots: int) -> list[Batch]:
        """Those that have not failed: this run's in the order of use, then others, newest first."""
        records = self.db.execute(
            "SELECT batches.id, tag, coalesce(jobs.id, ''), state, instance, seconds, rows, picks, "
            "holder, uses.rowid, submitted_at, slots FROM batches JOIN jobs ON job = tag "
            "LEFT JOIN uses ON batch = batches.id AND run = ? "
            "WHERE key = ? AND shots = ? AND state != 'failed' "
            "ORDER BY uses.rowid IS NULL, uses.rowid, batches.id DESC",
            (self.run, key, shots),
        ).fetchall()
        unfinished = self._unfinished_runs()
        batches = []
        for number, *job, seconds, rows, picks, holder, used, submitted_at, slots in records:
            standing: Standing = "finished"
            if used:
                standing = "used"
            elif holder in unfinished:
                standing = "unfinished"
            with self._decoding(number):
                rows = _array(rows)
                picks = _array(picks)
                if picks.max() >= len(rows):
                    raise ValueError("an entry picks a row that is not there")
                moment = datetime.fromtimestamp(submitted_at, UTC)
                n_slots = _n_slots(slots)
            batches.append(
                Batch(number, Job(*job), seconds, rows, picks, standing, moment, n_slots, holder)
            )
        return batches

    def circuit(self, batch: int) -> tuple[QuantumCircuit, list[Slot]]:
        query = "SELECT circuit, slots FROM batches WHERE id = ?"
        blob, slots = self.db.execute(query, (batch,)).fetchone()
        with self._decoding(batch):
            circuit = unpack_circuit(blob)
            if slots is None:
                return circuit, [own_slot(circuit)]
            return circuit, list(map(tuple, json.loads(slots)))

    def spent_seconds(self) -> float:
        query = f"SELECT total(seconds) {_SPENT_BY_RUN}"
        (seconds,) = self.db.execute(query, {"run": self.run}).fetchone()
        return seconds

    def spent_entries(self) -> list[tuple[int, int, int]]:
        """How many entries, shots and slots each batch has that counts towards the budget."""
        query = f"SELECT batches.id, picks, shots, slots {_SPENT_BY_RUN}"
        spent = []
        for number, picks, shots, slots in self.db.execute(query, {"run": self.run}).fetchall():
            with self._decoding(number):
                spent.append((len(_array(picks)), shots, _n_slots(slots)))
        return spent

    def submission_times(self, since: float) -> list[float]:
        times = self.db.execute(
            "SELECT submitted_at FROM jobs WHERE is_queued AND submitted_at > ?", (since,)
        )
        return sorted(moment for (moment,) in times)

    def use(self, batches: Sequence[Batch], resumed: Sequence[Batch]) -> None:
        """Keep to these batches from now on, and take over the `resumed` ones."""
        with self.db:
            for batch in batches:
                self.db.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (self.run, batch.id))
            for batch in resumed:
                self.db.execute("UPDATE batches SET holder = ? WHERE id = ?", (self.run, batch.id))

    def add_job(
        self,
        tag: str,
        pubs: Sequence[Pub],
        shots: int,
        calibration: dict[str, Any],
        *,
        is_queued: bool,
        instance: str | None = None,
    ) -> None:
        """Record a job as intended, with a batch for each pub."""
        with self.db:
            self.db.execute(
                "INSERT INTO jobs VALUES (?, NULL, 'intended', ?, ?, ?, ?)",
                (tag, is_queued, instance, time.time(), json.dumps(calibration)),
            )
            for pub in pubs:
                rows, picks = _pack_entries(pub.rows, pub.picks)
                content = pub.qpy, rows, picks, json.dumps(pub.slots)
                cursor = self.db.execute(
                    "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (pub.key, tag, self.run, self.run, shots, pub.seconds, *content),
                )
                self.db.execute("INSERT INTO uses VALUES (?, ?)", (self.run, cursor.lastrowid))

    def forget(self, tag: str) -> None:
        """Drop a job that never reached the backend."""
        with self.db:
            self.db.execute(
                "DELETE FROM uses WHERE batch IN (SELECT id FROM batches WHERE job = ?)", (tag,)
            )
            self.db.execute("DELETE FROM batches WHERE job = ?", (tag,))
            self.db.execute("DELETE FROM jobs WHERE tag = ?", (tag,))

    def record_sent(self, tag: str, job_id: str) -> None:
        with self.db:
            self.db.execute("UPDATE jobs SET id = ?, state = 'sent' WHERE tag = ?", (job_id, tag))

    def record_failure(self, tag: str) -> None:
        with self.db:
            self.db.execute("UPDATE jobs SET state = 'failed' WHERE tag = ?", (tag,))

    def record_usage(self, job_id: str, seconds: float) -> None:
        """Scale the estimates of a job's batches, so that they add up to what it was charged."""
        of_job = "job IN (SELECT tag FROM jobs WHERE id = :job)"
        with self.db:
            (estimate,) = self.db.execute(
                f"SELECT total(seconds) FROM batches WHERE {of_job}", {"job": job_id}
            ).fetchone()
            if estimate:
                self.db.execute(
                    f"UPDATE batches SET seconds = seconds * :factor WHERE {of_job}",
                    {"job": job_id, "factor": seconds / estimate},
                )

    def record_results(self, tag: str, job_id: str, results: Sequence[BitArray]) -> None:
        batches = self.db.execute("SELECT id FROM batches WHERE job = ? ORDER BY id", (tag,))
        records = [
            (number, bits.num_bits, zlib.compress(_blob(bits.array), 1))
            for (number,), bits in zip(batches, results, strict=True)
        ]
        with self.db:
            self.db.executemany("INSERT OR IGNORE INTO results VALUES (?, ?, ?)", records)
            self.db.execute("UPDATE jobs SET id = ?, state = 'done' WHERE tag = ?", (job_id, tag))

    def results(self, batch: Batch) -> tuple[BitArray, Origin]:
        record = self.db.execute(
            "SELECT n_bits, bits, calibration, payer FROM results "
            "JOIN batches ON batch = batches.id JOIN jobs ON job = tag WHERE batch = ?",
            (batch.id,),
        ).fetchone()
        with self._decoding(batch.id):
            n_bits, blob, calibration, payer = record
            bits = BitArray(_array(zlib.decompress(blob)), n_bits)
            calibration = json.loads(calibration)
        circuit, slots = self.circuit(batch.id)
        origin = Origin(
            job_id=batch.job.id,
            circuit=circuit,
            slots=slots,
            calibration=calibration,
            submitted_at=batch.submitted_at,
            is_earlier=payer != self.run,
        )
        return bits, origin

    @contextmanager
    def _decoding(self, batch: int) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # zlib, NumPy, JSON and QPY each fail in several ways
            raise InputError(
                f"the journal {self.path} is damaged in batch {batch} ({error}); restore a copy of "
                "it, or name another `journal` to measure anew"
            ) from error


def _check_or_create(db: sqlite3.Connection, path: Path) -> None:
    def is_empty() -> bool:
        return not db.execute("SELECT 1 FROM sqlite_master").fetchall()

    def pragma(name: str) -> int:
        return db.execute(f"PRAGMA {name}").fetchone()[0]

    def is_format_1() -> bool:
        return pragma("application_id") == _APPLICATION_ID and pragma("user_version") == 1

    if is_empty() or is_format_1():
        with db:
            db.execute("BEGIN IMMEDIATE")  # and look again, now that no other process can write
            if is_empty():
                for table in _TABLES:
                    db.execute(f"CREATE TABLE {table}")
                db.execute("CREATE INDEX by_key ON batches (key)")
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute("PRAGMA user_version = 1")
            if is_format_1():
                for statement in _TO_FORMAT_2:
                    db.execute(statement)
    if pragma("application_id") != _APPLICATION_ID:
        raise InputError(f"{path} is a database, but no qkernel journal; choose another path")
    version = pragma("user_version")
    if version != FORMAT_VERSION:
        raise InputError(
            f"the journal {path} has format {version}, but this qkernel reads {FORMAT_VERSION}; "
            "upgrade it"
        )


def pack_circuit(circuit: QuantumCircuit) -> bytes:
    buffer = io.BytesIO()
    qpy.dump(circuit, buffer)
    return zlib.compress(buffer.getvalue(), 1)


@lru_cache(maxsize=8)
def unpack_circuit(blob: bytes) -> QuantumCircuit:
    (circuit,) = qpy.load(io.BytesIO(zlib.decompress(blob)))
    return circuit


def _n_slots(slots: str | None) -> int:
    return 1 if slots is None else len(json.loads(slots))


def _pack_entries(rows: np.ndarray, picks: np.ndarray) -> tuple[bytes, bytes]:
    if picks.size < len(rows):  # store no more rows than are used
        rows = rows[picks.ravel()]
        picks = np.arange(picks.size).reshape(picks.shape)
    return _blob(rows), _blob(picks.astype(np.min_scalar_type(len(rows))))


def _blob(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _array(blob: bytes) -> np.ndarray:
    return np.load(io.BytesIO(blob))
