"""The memory and CPU time that it takes to sample a query log at the size limit. Needs no cluster, and Linux."""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

from qidf.judgments.input_file import LARGEST_FILE, LARGEST_WHOLE

SLOW_LOG = Path(__file__).parents[1] / "tests" / "data" / "opensearch-3.5-slowlog.log.gz"
READ = """
import sys, time, qidf.recommend.recommendation
from qidf.judgments.loading import load_sample
load_sample(sys.argv[1], 1000)
status = open("/proc/self/status").read()
print(int(status.partition("VmHWM:")[2].split()[0]) // 1024, "|", round(time.process_time()))
"""


def main():
    slow = gzip.decompress(SLOW_LOG.read_bytes()).decode().partition("\n")[0]
    logs = [
        ("Plain", "parse config", LARGEST_FILE),
        ("JSON lines", '{"time": "2024-05-01T10:00:00Z", "query": "parse config", "hits": 10}', LARGEST_FILE),
        ("Slow log, as text", slow, LARGEST_FILE),
        # The largest file that is decoded whole, where one emoji makes every character take four bytes.
        ("JSON lines, with an emoji", '{"query": "parse config 🙂"}', LARGEST_WHOLE),
    ]
    print("| Log | MiB | Peak MiB | CPU seconds |\n|---|---|---|---|")
    with tempfile.NamedTemporaryFile() as file:
        for name, line, size in logs:
            file.truncate(file.seek(0))
            for number in range(size // (len(line.encode()) + 9)):
                file.write(f"{line.replace('config', f'config {number:07}'[:14])}\n".encode())
            file.flush()
            done = subprocess.run([sys.executable, "-c", READ, file.name], capture_output=True, text=True, check=True)
            print(f"| {name} | {size // 2**20} | {done.stdout.strip()} |", flush=True)


if __name__ == "__main__":
    main()
