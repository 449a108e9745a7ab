"""The journal: an SQLite record of every job, written before it is sent.

A job holds batches. A batch is some entries of one circuit, stored as arrays, so that 100,000
entries are one row. The run that paid for a batch holds it, until another resumes all of it.
"""

import io
import json
import os
import socket
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import psutil
from qiskit import QuantumCircuit, qpy
from qiskit.primitives import BitArray

from qkernel.devices.request import Origin
from qkernel.errors import InputError

FORMAT_VERSION = 1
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

JobState = Literal["intended", "sent", "done", "failed"]


@dataclass(frozen=True)
class Job:
    tag: str
    id: str | None
    state: JobState
    instance: str | None


@dataclass(frozen=True)
class Batch:
    id: int
    job: Job
    seconds: float
    rows: np.ndarray
    picks: np.ndarray
    standing: Literal["used", "unfinished", "finished"]
    """Whether this run has used it already and, if not, the state of the run that holds it."""
    submitted_at: datetime


@dataclass(frozen=True)
class Intent:
    """A batch that is about to be sent."""

    key: str
    circuit: bytes
    """From `pack_circuit`."""
    rows: np.ndarray
    picks: np.ndarray
    seconds: float


def this_process() -> str:
    return f"{socket.gethostname()} {os.getpid()} {psutil.Process().create_time():.0f}"


def is_alive(owner: str) -> bool:
    host, pid, started = owner.rsplit(maxsplit=2)
    try:
        process = psutil.Process(int(pid))
        is_same = host == socket.gethostname() and abs(process.create_time() - int(started)) < 5
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


@dataclass(frozen=True)
class Journal:
    """One run's view of the file. Each method that writes is one transaction."""

    db: sqlite3.Connection
    run: str
    owner: str

    @classmethod
    @contextmanager
    def opened(cls, path: Path | Literal[":memory:"], run: str, owner: str) -> Iterator[Self]:
        if isinstance(path, Path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=120)) as db:
                _check_or_create(db, path)
                yield cls(db, run, owner)
        except sqlite3.Error as error:
            raise InputError(f"cannot use the journal {path}: {error}") from error

    def begin_call(self, key: str, least_busy: str | None) -> None:
        with self.db:
            self.db.execute(
                "INSERT INTO runs VALUES (?, ?, 'open', ?) ON CONFLICT DO UPDATE "
                "SET state = 'open', owner = excluded.owner, "
                "least_busy = coalesce(least_busy, excluded.least_busy)",
                (self.run, self.owner, least_busy),
            )
            self.db.execute("INSERT OR IGNORE INTO calls VALUES (?, ?)", (self.run, key))

    def end_call(self, key: str) -> None:
        with self.db:
            self.db.execute("DELETE FROM calls WHERE run = ? AND key = ?", (self.run, key))

    def end_run(self, *, finished: bool) -> None:
        with self.db:
            self.db.execute(
                "UPDATE runs SET state = ? WHERE id = ? AND state = 'open'",
                ("finished" if finished else "interrupted", self.run),
            )

    def _unfinished_runs(self) -> set[str]:
        """A living process between two calls has missed nothing, so there is nothing to resume."""
        runs = self.db.execute(
            "SELECT id, owner, state = 'interrupted' OR id IN (SELECT run FROM calls) AS is_cut "
            "FROM runs WHERE state = 'open' OR is_cut"
        )
        return {run for run, owner, is_cut in runs if is_cut or not is_alive(owner)}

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
        unfinished, keys_on = self._unfinished_runs(), cache(keys_on)
        for run, name, key in choices:
            if run == self.run or ((reuse or run in unfinished) and key in keys_on(name)):
                return name
        return None

    def batches(self, key: str, shots: int) -> list[Batch]:
        """Those that have not failed: this run's in the order of use, then others, newest first."""
        found = self.db.execute(
            "SELECT batches.id, tag, jobs.id, state, instance, seconds, rows, picks, holder, "
            "uses.rowid, submitted_at FROM batches JOIN jobs ON job = tag "
            "LEFT JOIN uses ON batch = batches.id AND run = ? "
            "WHERE key = ? AND shots = ? AND state != 'failed' "
            "ORDER BY uses.rowid NULLS LAST, batches.id DESC",
            (self.run, key, shots),
        ).fetchall()
        unfinished = self._unfinished_runs()
        return [
            Batch(
                number,
                Job(*job),
                seconds,
                _array(rows),
                _array(picks),
                "used" if used else "unfinished" if holder in unfinished else "finished",
                datetime.fromtimestamp(submitted_at, UTC),
            )
            for number, *job, seconds, rows, picks, holder, used, submitted_at in found
        ]

    def circuit(self, batch: int) -> QuantumCircuit:
        (blob,) = self.db.execute("SELECT circuit FROM batches WHERE id = ?", (batch,)).fetchone()
        return qpy.load(io.BytesIO(zlib.decompress(blob)))[0]

    def spent_seconds(self) -> float:
        """This run's own jobs count even if they failed, since IBM may charge for those."""
        return self.db.execute(
            "SELECT total(seconds) FROM batches JOIN jobs ON job = tag "
            "WHERE payer = :run OR (holder = :run AND state != 'failed')",
            {"run": self.run},
        ).fetchone()[0]

    def submission_times(self, since: float) -> list[float]:
        times = self.db.execute(
            "SELECT submitted_at FROM jobs WHERE is_queued AND submitted_at > ?", (since,)
        )
        return sorted(moment for (moment,) in times)

    def use(self, batches: Iterable[int], resumed: Iterable[int]) -> None:
        with self.db:
            for statement, numbers in [
                ("INSERT OR IGNORE INTO uses VALUES (?, ?)", batches),
                ("UPDATE batches SET holder = ? WHERE id = ?", resumed),
            ]:
                self.db.executemany(statement, [(self.run, number) for number in numbers])

    def intend(
        self,
        job: Job,
        intents: Sequence[Intent],
        shots: int,
        calibration: dict[str, Any],
        *,
        is_queued: bool,
    ) -> None:
        with self.db:
            self.db.execute(
                "INSERT INTO jobs VALUES (?, NULL, 'intended', ?, ?, ?, ?)",
                (job.tag, is_queued, job.instance, time.time(), json.dumps(calibration)),
            )
            for intent in intents:
                blobs = intent.circuit, _blob(intent.rows), _blob(intent.picks)
                number = self.db.execute(
                    "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (intent.key, job.tag, self.run, self.run, shots, intent.seconds, *blobs),
                ).lastrowid
                self.db.execute("INSERT INTO uses VALUES (?, ?)", (self.run, number))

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
        n_bits, bits, job_id, calibration, payer = self.db.execute(
            "SELECT n_bits, bits, jobs.id, calibration, payer FROM results "
            "JOIN batches ON batch = batches.id JOIN jobs ON job = tag WHERE batch = ?",
            (batch.id,),
        ).fetchone()
        circuit, is_earlier = self.circuit(batch.id), payer != self.run
        origin = Origin(job_id, circuit, json.loads(calibration), batch.submitted_at, is_earlier)
        return BitArray(_array(zlib.decompress(bits)), n_bits), origin


def _check_or_create(db: sqlite3.Connection, path: Path | str) -> None:
    def is_empty() -> bool:
        return not db.execute("SELECT 1 FROM sqlite_master").fetchall()

    if is_empty():
        with db:
            db.execute("BEGIN IMMEDIATE")
            if is_empty():  # still, now that no other process can write
                for table in _TABLES:
                    db.execute(f"CREATE TABLE {table}")
                db.execute("CREATE INDEX by_key ON batches (key)")
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path} is a database, but no qkernel journal; choose another path")
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
        raise InputError(
            f"the journal {path} has format {version}, but this qkernel reads {FORMAT_VERSION}; "
            "upgrade it"
        )


def pack_circuit(circuit: QuantumCircuit) -> bytes:
    qpy.dump(circuit, buffer := io.BytesIO())
    return zlib.compress(buffer.getvalue(), 1)


def _blob(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def _array(blob: bytes) -> np.ndarray:
    return np.load(io.BytesIO(blob))
