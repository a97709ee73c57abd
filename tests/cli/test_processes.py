"""A fork, a signal and a full disk."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from command_line import policies, tailsvm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /dev/full")

FORKING = """
import os, signal, warnings, pandas as pd, polars as pl, tailsvm
warnings.simplefilter("ignore", DeprecationWarning)
model, frames = tailsvm.load("m.tsvm"), [pd.read_csv("claims.csv"), pl.read_csv("claims.csv")]
frames.append(frames[1].to_arrow())
frames += [frame[:1] for frame in frames]
expected = [model.predict(frame).tolist() for frame in frames]
if not (child := os.fork()):
    signal.alarm(60)
    os._exit([model.predict(frame).tolist() for frame in frames] != expected)
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.slow
def test_a_loaded_model_predicts_in_a_forked_worker(table):
    table.write_csv("claims.csv", date_format="%d/%m/%Y")
    tailsvm("fit claims.csv -t loss --no-tune -o m.tsvm")
    subprocess.run([sys.executable, "-c", FORKING], check=True)


def test_sigterm_leaves_no_draft(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: signal.raise_signal(signal.SIGTERM))
    run = tailsvm("fit claims.csv -t loss --no-tune -o m.tsvm", code=143)
    assert run.err.endswith("Stopped by SIGTERM.\n")
    assert os.listdir() == ["claims.csv"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_full_disk_gives_one_message_with_the_files_name(monkeypatch):
    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    policies(300).write_csv("claims.csv")
    line = "fit claims.csv -t claims --features region --family poisson --relativities t.xlsx"
    monkeypatch.setattr(os, "fsync", full)
    assert tailsvm(line, code=1).err.endswith("\nError: t.xlsx: No space left on device.\n")
    assert os.listdir() == ["claims.csv"]
    os.symlink("/dev/full", "t.xlsx")
    assert tailsvm(line, code=1).err.endswith("\nError: t.xlsx: No space left on device.\n")
