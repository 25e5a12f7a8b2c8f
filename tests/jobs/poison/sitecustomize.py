"""Loaded through PYTHONPATH: the analysis process chokes on certain accessions."""

import os
import signal
import sys
import time

if "myopolar.jobs.sandbox_process" in sys.orig_argv:
    from myopolar.intake import perfusion

    read = perfusion.read

    def poisoned(submission):
        study = read(submission)
        if study.identity.accession == "CRASH":
            os.kill(os.getpid(), signal.SIGKILL)
        if study.identity.accession == "HANG":
            time.sleep(600)
        if study.identity.accession == "RAISE":
            raise ValueError("SECRET")
        return study

    perfusion.read = poisoned
