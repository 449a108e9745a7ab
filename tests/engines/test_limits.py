import os
import subprocess
import sys

import pytest

from qkernel.engines import limits
from qkernel.engines.resources import available_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
GB = 10**9


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/slurm/job_7/step_0\n",
            "sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max\n",
            "sys/fs/cgroup/slurm/job_7/memory.max": f"{101 * GB}\n",
            "sys/fs/cgroup/slurm/job_7/memory.stat": f"anon {100 * GB}\nfile {GB}\n",
        },
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/slurm/uid_1/job_7\n0::/\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
            "sys/fs/cgroup/memory/slurm/uid_1/job_7/memory.limit_in_bytes": f"{101 * GB}\n",
            "sys/fs/cgroup/memory/slurm/uid_1/job_7/memory.stat": f"total_rss {100 * GB}\n",
        },
        {  # a container sees its own group at the top
            "proc/self/cgroup": "4:memory:/docker/abc\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{101 * GB}\n",
            "sys/fs/cgroup/memory/memory.stat": f"total_rss {100 * GB}\n",
        },
    ],
    ids=["v2", "v1", "v1 container"],
)
def test_a_cgroups_limit_is_seen(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    assert min(limits.room_within_limits()) == GB
    assert available_memory() <= GB


@pytest.mark.parametrize(
    "variables",
    [{"SLURM_MEM_PER_NODE": "8"}, {"SLURM_MEM_PER_CPU": "2", "SLURM_CPUS_ON_NODE": "4"}],
)
def test_slurms_allotment_is_seen(variables, monkeypatch):
    assert available_memory() > 0
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert available_memory() == 0  # Python itself takes more than 8 MB


def run(script, **variables):
    command = [sys.executable, script]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=300
    )


def test_a_damaged_numba_cache_is_rebuilt(tmp_path):
    script = tmp_path / "double.py"
    script.write_text(
        "from qkernel.engines.jit import compiled\n"
        "@compiled\ndef double(x):\n    return 2 * x\n"
        "print(double(21), sum(double.stats.cache_hits.values()))\n"
    )
    cache = tmp_path / "cache"
    assert run(script, NUMBA_CACHE_DIR=str(cache)).stdout == "42 0\n"
    for pattern in ("*.nbc", "*.nbi"):
        (file,) = cache.rglob(pattern)
        file.write_bytes(file.read_bytes()[:40])
        assert run(script, NUMBA_CACHE_DIR=str(cache)).stdout == "42 0\n"
    assert run(script, NUMBA_CACHE_DIR=str(cache)).stdout == "42 1\n"


def test_a_forked_pool_works_after_a_noisy_call(tmp_path):
    script = tmp_path / "forking.py"
    script.write_text(
        "import multiprocessing, numpy as np\n"
        "from qkernel import FidelityKernel\n"
        "def gram(width):\n"
        "    return FidelityKernel(noise='fake_manila')(np.eye(width)).sum()\n"
        "gram(4)\n"
        "with multiprocessing.get_context('fork').Pool(1) as pool:\n"
        "    print(pool.apply_async(gram, [3]).get(100) == gram(3))\n"
    )
    assert run(script).stdout == "True\n"
